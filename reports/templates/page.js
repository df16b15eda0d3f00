// The address holds the whole state: "#ID", or "#node=NAME&at=ID". So Back, reload and a pasted link all work.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const form = document.getElementById("filters");
const SELECTS = ["namespace", "workload", "node", "kind"];
const FILTERS = [...SELECTS, "name", "mark", "problem"];
const PAGE = 20;
const MOST_SUGGESTIONS = 2000;
const number = (amount) => amount.toLocaleString("en");
const counted = (amount, noun) => `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
const room = new Map();
let findings = [];
let matching = new Set();

function state() {
  const hash = location.hash.slice(1);
  return hash.includes("=") ? Object.fromEntries(new URLSearchParams(hash)) : { at: hash };
}

function go(wanted, how = "pushState") {
  const given = Object.entries(wanted).filter(([, value]) => value);
  const hash = given.some(([key]) => key !== "at") ? new URLSearchParams(given) : wanted.at || "";
  history[`#${hash}` === location.hash ? "replaceState" : how](null, "", `#${hash}`);
  route();
}

// An id may be shortened as in the terminal, with or without its prefix.
function target(id) {
  if (!id) return null;
  const begins = (element) => element.id.startsWith(id) || element.id.split("-")[1].startsWith(id);
  const whole = document.getElementById(id);
  const found = whole ? [whole] : all(".finding, .filtered[id], .outcomes li").filter(begins);
  return found.length === 1 ? found[0] : null;
}

// A whole name finds only its bearer; otherwise part of one will do.
function nameTest(typed = "") {
  const name = typed.trim().toLowerCase();
  const names = (element) => ` ${(element.dataset.names || "").toLowerCase()} `;
  const isWhole = (element) => names(element).includes(` ${name} `);
  return name && [...findings, ...all(".filtered")].some(isWhole) ? isWhole : (element) => names(element).includes(name);
}

function tally(key) {
  const counts = new Map();
  for (const element of matching) counts.set(element.dataset[key], (counts.get(element.dataset[key]) || 0) + 1);
  return counts;
}

// Without new words, an element gets back those that it came with.
function reword(element, words) {
  element.dataset.whole ??= element.textContent;
  element.textContent = words || element.dataset.whole;
}

// A problem stays if one of its findings does, or if the filter names its culprit.
function showProblems(keys, matches) {
  const counts = tally("problem");
  const shown = new Set(counts.keys());
  for (const element of all(".filtered")) {
    element.hidden = !matches(element) && !counts.has(element.dataset.problem);
    if (!element.hidden) shown.add(element.dataset.problem);
    for (const link of all(".tally", element)) {
      reword(link, keys.length && `${number(counts.get(element.id) || 0)} of ${link.dataset.whole ?? link.textContent}`);
    }
  }
  for (const panel of all("#fleet, #other-problems")) panel.hidden = !panel.querySelector(".filtered:not([hidden])");
  for (const heading of all("#other-problems h2")) {
    const amount = all("#other-problems .filtered:not([hidden])").length;
    reword(heading, keys.length && counted(amount, all(".problem:not([hidden])").length ? "more problem" : "problem"));
  }
  return shown.size;
}

function showMark(mark, its) {
  mark.hidden = !its.length;
  if (!mark.matches(".many")) return;
  mark.dataset.label ??= mark.title;
  const words = (element) => [...element.querySelector("summary").children].map((part) => part.textContent).join(", ");
  const some = its.length === 1 ? words(its[0]) : `${number(its.length)} of ${mark.dataset.label}`;
  reword(mark, String(its.length));
  mark.title = mark.ariaLabel = mark.textContent === mark.dataset.whole ? mark.dataset.label : some;
}

function showTimeline() {
  const ofMark = Map.groupBy(matching, (element) => element.dataset.mark);
  const its = (mark) => ofMark.get(mark.dataset.mark) || [];
  for (const mark of all(".mark")) showMark(mark, its(mark));
  for (const lane of all(".lane:not(.ticks)")) lane.hidden = !lane.querySelector(".mark:not([hidden])");
  for (const lane of all(".lane.shared")) {
    const names = [...new Set(all(".mark", lane).flatMap(its).map((element) => element.dataset.lane))];
    lane.firstChild.textContent = lane.ariaLabel = names.length === 1 ? names[0] : `${number(names.length)} others`;
  }
  const nodes = tally("node");
  for (const event of all(".around li")) event.hidden = !nodes.has(event.dataset.node);
}

function showFindings(opened) {
  for (const group of all(".finding-group")) {
    const its = all(".finding", group);
    const kept = its.filter((element) => matching.has(element));
    const shown = new Set(kept.slice(0, room.get(group) || PAGE));
    if (kept.includes(opened)) shown.add(opened);
    for (const element of its) {
      element.hidden = !matching.has(element);
      element.classList.toggle("later", !shown.has(element)); // Paper has room for it.
    }
    group.hidden = !kept.length;
    const rest = group.querySelector(".rest");
    rest.hidden = shown.size === kept.length;
    rest.firstChild.textContent = `And ${counted(kept.length - shown.size, "more finding")}. `;
  }
}

function showCounts(wanted, keys, problems) {
  const line = document.getElementById("showing");
  const chosen = (key) => form.elements[key].selectedOptions?.[0]?.text ?? wanted[key];
  const named = keys.map((key) => ({ mark: "one mark of the timeline", problem: "one problem" })[key] ?? `${key} ${chosen(key)}`);
  line.hidden = !keys.length;
  line.querySelector("output").value =
    `Only ${named.join(", ")}: ${counted(problems, "problem")}, ${number(matching.size)} of ${counted(findings.length, "finding")}.`;
  const harms = tally("harm");
  for (const element of all("[data-harm]", line)) {
    const amount = harms.get(element.dataset.harm);
    element.hidden = !amount;
    element.textContent = amount === 1 ? element.dataset.one : `${number(amount || 0)} ${element.dataset.many}`;
  }
}

function filter(wanted, opened) {
  const keys = FILTERS.filter((key) => wanted[key]);
  const exact = keys.filter((key) => key !== "name");
  const hasName = nameTest(wanted.name);
  const matches = (element) => exact.every((key) => element.dataset[key] === wanted[key]) && hasName(element);
  matching = new Set(findings.filter(matches));
  for (const key of [...SELECTS, "name"]) form.elements[key].value = wanted[key] || "";
  showCounts(wanted, keys, showProblems(keys, matches));
  showTimeline();
  showFindings(opened);
}

function route() {
  const wanted = state();
  const opened = target(wanted.at);
  if (form) filter(wanted, opened);
  // A link must reach its target even while a filter hides it.
  if (opened?.closest("[hidden]") && FILTERS.some((key) => wanted[key])) return go({ at: wanted.at }, "replaceState");
  for (const element of all(".target")) element.classList.remove("target");
  if (!opened) return;
  opened.classList.add("target");
  if (opened.matches("details")) opened.open = true;
  const focused = opened.matches("details") ? opened.querySelector("summary") : opened;
  if (focused === opened) opened.tabIndex = -1;
  focused.focus({ preventScroll: true });
  opened.style.scrollMarginTop = `${(document.getElementById("showing")?.offsetHeight || 0) + 12}px`;
  opened.scrollIntoView();
}

function follow(link) {
  const at = link.getAttribute("href").slice(1);
  if (link.id === "clear") return go({});
  if (link.matches(".lesser .tally")) return go({ ...state(), problem: link.closest(".lesser").id, at });
  if (!link.matches(".mark")) return go({ ...state(), at });
  const its = [...matching].filter((element) => element.dataset.mark === link.dataset.mark);
  go(its.length === 1 ? { ...state(), at: its[0].id } : { ...state(), mark: link.dataset.mark, at: "findings" });
}

function button(text, pressed) {
  return Object.assign(document.createElement("button"), { type: "button", textContent: text, onclick: pressed });
}

async function copy(source, pressed) {
  try {
    await navigator.clipboard.writeText(source.textContent);
    pressed.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(source); // A page served without TLS has no clipboard.
    pressed.textContent = "Selected";
  }
  setTimeout(() => (pressed.textContent = "Copy"), 2000);
}

function addButtons() {
  const copier = (source) => button("Copy", (event) => copy(source, event.target));
  for (const block of all(".copyable")) block.append(copier(block.firstChild));
  for (const code of all("h1 code, dd > code, .summary code, .fix p code, dd p code")) code.after(copier(code));
  for (const group of all(".finding-group")) {
    const more = () => {
      room.set(group, (room.get(group) || PAGE) + 5 * PAGE);
      showFindings(target(state().at));
    };
    group.querySelector(".rest").append(button("Show more", more));
  }
}

function fillForm() {
  const inOrder = new Intl.Collator("en", { numeric: true }).compare;
  for (const key of SELECTS) {
    const select = form.elements[key];
    const labels = new Map([...select.options].map((option) => [option.value, option.text]));
    const values = new Set([...findings, ...all(".filtered")].map((element) => element.dataset[key]).filter(Boolean));
    select.replaceChildren(new Option("All", ""));
    for (const value of [...values].sort(inOrder)) select.add(new Option(labels.get(value) || value, value));
  }
  const names = new Set(findings.filter((element) => element.dataset.names).map((element) => element.querySelector("b").textContent));
  form.querySelector("datalist").append(...[...names].slice(0, MOST_SUGGESTIONS).map((name) => new Option(name)));
  form.addEventListener("input", (event) => {
    const isStillTyping = event.target.name === "name" && state().name;
    go(Object.fromEntries(new FormData(form)), isStillTyping ? "replaceState" : "pushState");
  });
  form.addEventListener("submit", (event) => event.preventDefault());
  form.querySelector("button").onclick = () => {
    document.body.classList.add("problems-alone");
    print();
  };
  addEventListener("afterprint", () => document.body.classList.remove("problems-alone"));
  form.hidden = false;
}

async function unpack(entries) {
  const bytes = Uint8Array.from(atob(entries.dataset.packed), (character) => character.charCodeAt(0));
  const html = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).text();
  const holder = Object.assign(document.createElement("template"), { innerHTML: html });
  for (const element of holder.content.children) element.hidden = true;
  entries.append(holder.content);
}

async function start() {
  await Promise.all(all("[data-packed]").map(unpack));
  findings = all(".finding");
  addButtons();
  if (form) fillForm();
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    follow(link);
  });
  let folded = [];
  addEventListener("beforeprint", () => (folded = all("details:not([open], [hidden])")).forEach((element) => (element.open = true)));
  addEventListener("afterprint", () => folded.forEach((element) => (element.open = false)));
  addEventListener("hashchange", route);
  route();
  document.documentElement.dataset.ready = "";
}

start();
