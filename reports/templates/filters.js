const form = document.getElementById("filters");
if (form) {
  const cards = [...document.querySelectorAll(".card")];
  const apply = () => {
    const { kind, node, text } = Object.fromEntries(new FormData(form));
    for (const card of cards) {
      card.hidden =
        (kind && card.dataset.kind !== kind) ||
        (node && !card.dataset.nodes.split(" ").includes(node)) ||
        !card.textContent.toLowerCase().includes(text.toLowerCase());
    }
    for (const incident of document.querySelectorAll(".incident")) {
      incident.hidden = !incident.querySelector(".card:not([hidden])");
    }
    form.querySelector("output").value = `${cards.filter((card) => !card.hidden).length} of ${cards.length} shown`;
  };
  form.hidden = cards.length < 2;
  form.addEventListener("input", apply);
  form.addEventListener("submit", (event) => event.preventDefault());
  // A link must reach its target even while a filter hides it.
  document.addEventListener("click", (event) => {
    const href = event.target.closest("a")?.getAttribute("href");
    if (href && document.getElementById(href.slice(1))?.closest("[hidden]")) {
      form.reset();
      apply();
    }
  });
  apply();
}
