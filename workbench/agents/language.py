"""Search terms and sentences, in English and Chinese."""

import re
import threading
import unicodedata
from functools import lru_cache

import Stemmer

_HAN = "\u3400-\u4dbf\u4e00-\u9fff"
_KANA = "\u3040-\u30ff"
_WORD = re.compile(rf"([{_HAN}{_KANA}]+)|(\d+(?:[.,]\d+)*|[^\W\d_{_HAN}{_KANA}]+)")
_STOP_WORDS = frozenset(
    """a about after all also an and any are as at be been before being between both but by can
    could did do does during each for from had has have he her his how i if in into is it its many
    me much my no nor not of on or our s she should so some such t than that the their them then
    there these they this those to was we were what when where which while who whom whose why will
    with would you your
    的 地 得 了 着 过 和 与 及 或 是 在 有 为 对 把 被 从 到 于 以 而 也 都 就 还 又 等 中 个 这
    那 其 之 我 你 他 她 它 们 吗 呢 吧 请 谁 哪 哪些 哪个 什么 怎么 怎样 如何 多少 为什么 一个
    我们 他们 这个 这些 以及 关于""".split()  # noqa: SIM905
)

_BULLET = re.compile(r"\s*(?:[-*+•]\s+|\d{1,3}[.)]\s+|\d{1,3}、\s*|>\s*)")
_OWN_LINE = re.compile(r"\s*(?:#{1,6}\s|\|)")
_RULE = re.compile(r"[\s|:=*_-]*")
_WRAP_IN_CHINESE = re.compile(rf"(?<=[{_HAN}，。；：、！？])\n|\n(?=[{_HAN}])")
_END = re.compile(r"""[。！？]+[”’」）]*|[.!?]+["”’)]*(?: ?\[\d+\])*(?=\s+[^\sa-z\[])""")
_ABBREVIATION = re.compile(
    r"(?<![\w°])(?:[A-Z]|(?:[A-Za-z]\.)+[A-Za-z]|Mrs?|Ms|Dr|Prof|St|Mt|No|Fig|Inc|Ltd|Co|Corp"
    r"|vs|est|approx|Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec)\.$"
)

_stemmer = Stemmer.Stemmer("english")
_stemming = threading.Lock()


def is_chinese(text: str) -> bool:
    """Whether the text is mainly Chinese. Two characters weigh as much as one English word."""
    characters = len(re.findall(f"[{_HAN}]", text))
    return characters > 0 and characters >= 2 * len(re.findall("[A-Za-z]+", text))


def terms(text: str) -> list[str]:
    """The words that a search goes by, in order: stemmed, in lower case, without stop words."""
    found: list[str] = []
    for ideographs, word in _WORD.findall(unicodedata.normalize("NFKC", text).casefold()):
        if ideographs:
            import rjieba  # Loading its dictionary takes a moment that English need not wait for.

            found += [each for each in rjieba.cut_for_search(ideographs) if each not in _STOP_WORDS]
        elif word not in _STOP_WORDS:
            found.append(_stem(word))
    return found


@lru_cache(maxsize=100_000)
def _stem(word: str) -> str:
    if word[0].isdigit():
        return word.replace(",", "")
    with _stemming:  # A stemmer keeps state, and parallel nodes search from several threads.
        return str(_stemmer.stemWord(word))


def sentences(text: str) -> list[str]:
    """The sentences of plain text or Markdown, each on one line.

    A list item (without its bullet), a heading and a table row each count as a sentence.
    Lines that were wrapped by hand are joined again.
    """
    found: list[str] = []
    for block in _blocks(text):
        start = 0
        for end in _END.finditer(block):
            if not _ABBREVIATION.search(block, max(0, end.end() - 12), end.end()):
                found.append(block[start : end.end()].strip())
                start = end.end()
        found.append(block[start:].strip())
    return [each for each in found if each]


def _blocks(text: str) -> list[str]:
    """Paragraphs, list items, headings and table rows."""
    blocks: list[list[str]] = [[]]
    for line in text.splitlines():
        if _RULE.fullmatch(line):
            blocks.append([])
        elif _OWN_LINE.match(line):
            blocks += [[line.strip()], []]
        elif bullet := _BULLET.match(line):
            blocks.append([line[bullet.end() :].strip()])
        else:
            blocks[-1].append(line.strip())
    return [" ".join(_WRAP_IN_CHINESE.sub("", "\n".join(each)).split()) for each in blocks if each]


def condensed(text: str, limit: int) -> str:
    """Whole sentences in their order, within `limit`: the first, then those with figures."""
    parts = sentences(text)
    ranked = sorted(range(len(parts)), key=lambda n: (n > 0, not re.search(r"\d", parts[n]), n))
    kept, room = [], limit
    for position in ranked:
        if len(parts[position]) < room:
            kept.append(position)
            room -= len(parts[position]) + 1
    return " ".join(parts[n] for n in sorted(kept)) or text[: limit - 1] + "…"
