"""The man pages, as lines of roff."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from help_text import Help


def escape(text: str) -> str:
    text = text.translate({ord("\\"): r"\e", ord("-"): r"\-", ord("'"): r"\(aq", ord("~"): r"\(ti"})
    text = re.sub(r"[^\0-\x7f]", lambda letter: rf"\[u{ord(letter[0]):04X}]", text)
    return rf"\&{text}" if text.startswith(".") else text


def inline(markdown: str) -> str:
    """Code turns bold, and a link names the page that it leads to."""
    text = re.sub(r"\[([^]]+)\]\(([\w-]+\.md)[^)]*\)", r"\1 (\2)", markdown)
    text = re.sub(r"\[([^]]+)\]\([^)]+\)", r"\1", text)
    return re.sub(r"(`|\*\*)(.+?)\1", r"\\fB\2\\fR", escape(" ".join(text.split())))


def example(code: str) -> list[str]:
    return [".PP", ".RS 2", ".EX", *map(escape, code.expandtabs(4).splitlines()), ".EE", ".RE"]


def table(lines: list[str]) -> Iterator[str]:
    """As a list, since a terminal is too narrow for columns of sentences."""
    head, _, *rows = (
        [inline(cell.replace(r"\|", "|")) for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines
    )
    for term, *cells in rows:
        labelled = [f"{label}: {cell}" for label, cell in zip(head[1:], cells) if cell]
        yield from (".TP", term, "\n.br\n".join(labelled if len(cells) > 1 else cells))


def from_markdown(page: str) -> Iterator[str]:
    for code, block in re.findall(r"(?s)```\w*\n(.*?)```|(\S.*?)(?:\n\n|\n?\Z)", page):
        if code:
            yield from example(code)
        elif block.startswith("## "):
            yield f".SH {inline(block[3:].upper())}"
        elif block.startswith("### "):
            yield f".SS {inline(block[4:])}"
        elif block.startswith("|"):
            yield from table(block.splitlines())
        elif block.startswith("- "):
            for item in re.split(r"(?m)^- ", block)[1:]:
                yield from (r".IP \(bu 2", inline(item))
        elif not block.startswith("# "):
            yield from (".PP", inline(block))


def from_help(name: str, found: Help) -> Iterator[str]:
    yield from (".SH NAME", rf"{name} \- {escape(found.summary[0].lower() + found.summary[1:])}")
    yield from (".SH SYNOPSIS", re.sub(r"^[a-z ]*[a-z]", r"\\fB\g<0>\\fR", escape(found.usage)))
    yield from (".SH DESCRIPTION", "\n.PP\n".join(map(escape, found.paragraphs)))
    for heading, items in found.lists.items():
        yield f".SH {heading.upper()}"
        for term, text in items.items():
            yield from (".TP", rf"\fB{escape(term)}\fR", escape(text) or r"\&")


def see_also(pages: Iterable[str]) -> list[str]:
    names = ", ".join(rf"\fB{escape(page[:-3])}\fR{page[-3:]}" for page in pages)
    return [".SH SEE ALSO", names, ".PP", "The full manual is in share/doc/profd, or in docs/ of the source."]


def profctl(found: Help) -> list[str]:
    verbs = [f"profctl-{name}(1)" for name in found.lists["Verbs"]]
    return [*from_help("profctl", found), *see_also([*verbs, "libprofd(3)", "profd(8)"])]


def verb(name: str, found: Help) -> list[str]:
    return [*from_help(f"profctl-{name}", found), *see_also(["profctl(1)"])]


def daemon(found: Help, manual: str) -> list[str]:
    body = [*from_help("profd", found), ".SH RUNNING IT", *from_markdown(manual)]
    return [*body, *see_also(["profctl(1)", "libprofd(3)"])]


def comment_text(comment: str) -> list[str]:
    paragraphs = re.sub(r"(?m)^ \*", "", comment).split("\n\n")
    return [line for text in paragraphs for line in (".PP", inline(text))]


def library(header: str) -> list[str]:
    """The header's first comment is the description, and each `/* ---- Title ---- */` opens a section."""
    opening, _, rest = header.removeprefix("/* libprofd: ").partition("*/")
    summary, _, description = opening.partition(".\n")
    lines = [".SH NAME", rf"libprofd \- {escape(summary)}", ".SH SYNOPSIS"]
    lines += example("#include <profd.h>\n\ncc train.c $(pkg-config --cflags --libs profd)")
    lines += [".SH DESCRIPTION", *comment_text(description.removeprefix(" *\n"))]
    declarations = rest[rest.index("/* ----") : rest.rindex("#ifdef __cplusplus")].replace("PROFD_API ", "")
    for index, piece in enumerate(re.split(r"(?ms)^/\* (.*?)\*/", declarations)):
        if index % 2 == 0:
            lines += example(piece.strip()) if piece.strip() else []
        elif heading := re.fullmatch(r"(?s)---- ([^:.]+?)(?:[:.] (.*?))? ----(.*)", piece):
            lines.append(f".SS {escape(heading[1])}")
            for text in filter(None, (heading[2], heading[3].strip(" "))):
                lines += comment_text(text[0].upper() + text[1:].rstrip(". ") + ".")
        else:
            lines += comment_text(piece)
    return [*lines, *see_also(["profctl(1)", "profd(8)"])]
