"""`explain`: the page of a topic, or the page that best fits some words."""

import re

import click

from forensics.cli.options import Failure
from forensics.cli.stdout import print_answer

_TITLE_WEIGHT = 10


def _topics() -> dict[str, str]:
    from pathlib import Path

    folder = Path(__file__).parent.parent / "causes"
    return {page.stem: page.read_text(encoding="utf-8") for page in sorted(folder.glob("*.md"))}


def _title(page: str) -> str:
    return page.partition("\n")[0].removeprefix("# ")


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", text.lower())


def _search(query: str, topics: dict[str, str]) -> list[str]:
    """Return the topics whose pages hold every word, the best first. A topic's own name outranks everything."""
    wanted, scores = _words(query), {}
    for name, page in topics.items():
        if _words(name) == wanted:
            return [name]
        words = _words(page.partition("See also:")[0]) + _words(f"{name} {_title(page)}") * _TITLE_WEIGHT
        if score := min((words.count(word) for word in wanted), default=0):
            scores[name] = score
    return sorted(scores, key=lambda name: -scores[name])


def _answer(query: str, topics: dict[str, str]) -> str:
    if not query:
        return "".join(f"{name:<24} {_title(page)}\n" for name, page in topics.items())
    if not (found := _search(query, topics)):
        from difflib import get_close_matches

        nearest = get_close_matches(query.lower(), topics, cutoff=0.4)
        hint = f"The nearest: {', '.join(nearest)}." if nearest else "`kube-inquest explain` lists them."
        raise Failure(f"No topic speaks of {query!r}. {hint}")
    others = "".join(f"  {name:<24} {_title(topics[name])}\n" for name in found[1:4])
    return topics[found[0]] + (f"\nOther topics with these words:\n{others}" if others else "")


@click.command()
@click.argument(
    "topic",
    nargs=-1,
    shell_complete=lambda _context, _parameter, start: [topic for topic in _topics() if topic.startswith(start)],
)
def explain(topic: tuple[str, ...]) -> None:
    """Describe the mechanism behind a cause or some words, or list the topics.

    \b
    Examples:
      kube-inquest explain exit-code-0
      kube-inquest explain OOMKilled
      kube-inquest explain oom_score_adj
    """
    print_answer(_answer(" ".join(topic), _topics()).encode())
