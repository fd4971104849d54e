"""Completion of profctl's verbs, options and their values, for bash and zsh."""

from __future__ import annotations

import re
from shlex import quote

from help_text import Help, Option

BASH = r"""# Completion for profctl, generated from its help.
_profctl() {
	local cur prev words cword split
	_init_completion -s || return
	local at=1 options= valued= formats= takes=
	[[ ${words[1]} == --json || ${words[1]} == help ]] && at=2
	if ((cword <= at)); then
		COMPREPLY=($(compgen -W '@VERBS@ --help --version' -- "$cur"))
		return
	fi
	case ${words[at]} in
@CASES@
	esac
	if [[ $takes == command ]]; then
		# _command_offset counts in COMP_WORDS, where the = of --job=NAME is a word.
		for ((at++; at < COMP_CWORD; at++)); do
			if [[ ${COMP_WORDS[at]} == -- ]]; then
				_command_offset $((at + 1))
				return
			fi
		done
	fi
	if [[ " $valued " == *" $prev "* ]]; then
		case $prev in
		-f | --format)
			local chosen=${cur%"${cur##*,}"}
			COMPREPLY=($(compgen -P "$chosen" -W "$formats" -- "${cur##*,}"))
			;;
		-o | --output) _filedir ;;
		-u | --user) COMPREPLY=($(compgen -u -- "$cur")) ;;
		esac
	elif [[ $cur == -* || -z $takes ]]; then
		COMPREPLY=($(compgen -W "$options --help" -- "$cur"))
	elif [[ $takes == command ]]; then
		COMPREPLY=($(compgen -W -- -- "$cur"))
	else
		_filedir
	fi
}
complete -F _profctl profctl
"""

ZSH = r"""#compdef profctl
# Generated from profctl's help.
local -a verbs=(
@VERBS@
)
if [[ $words[2] == (--json|help) ]] && ((CURRENT > 2)); then
	shift words
	((CURRENT--))
fi
if ((CURRENT == 2)); then
	_describe verb verbs
	return
fi
shift words
((CURRENT--))
case $words[1] in
@CASES@
esac
"""


def operands(verb: Help) -> str:
    """What a verb takes besides options: a command, files or nothing that can be completed."""
    if "COMMAND" in verb.usage:
        return "command"
    return "files" if re.search("TRACE|BEFORE|PART|FILE", verb.usage) else ""


def formats(verbs: dict[str, Help]) -> str:
    return " ".join(verbs["export"].lists["Formats"])


def bash(verbs: dict[str, Help]) -> str:
    cases = []
    for name, verb in verbs.items():
        values = {
            "options": " ".join(option.spellings[-1] for option in verb.options),
            "valued": " ".join(word for option in verb.options if option.value for word in option.spellings),
            "takes": operands(verb),
        }
        cases.append(f"\t{name}) {' '.join(f'{key}={quote(text)}' for key, text in values.items())} ;;")
    script = BASH.replace("formats= ", f"formats={quote(formats(verbs))} ")
    return script.replace("@VERBS@", " ".join(verbs)).replace("@CASES@", "\n".join(cases))


def zsh_specs(option: Option, format_names: str) -> list[str]:
    def plain(text: str) -> str:
        return re.sub(r"[][:\\]", r"\\\g<0>", text)

    actions = {"--format": f"_sequence compadd - {format_names}", "--output": "_files", "--user": "_users"}
    value = f":{plain(option.value)}:{actions.get(option.spellings[-1], ' ')}" if option.value else ""
    joints = {word: ("=" if word.startswith("--") else "+") if value else "" for word in option.spellings}
    return [f"{word}{joint}[{plain(option.text)}]{value}" for word, joint in joints.items()]


def zsh(verbs: dict[str, Help]) -> str:
    rest = {"command": ["(-)*::: :_normal"], "files": ["*:trace:_files"], "": []}
    cases = []
    for name, verb in verbs.items():
        specs = [spec for option in verb.options for spec in zsh_specs(option, formats(verbs))]
        specs += ["--help[list the options]", *rest[operands(verb)]]
        cases.append(" \\\n\t".join([f"{name}) _arguments -S", *map(quote, specs)]) + " ;;")
    names = "\n".join("\t" + quote(f"{name}:{verb.summary}") for name, verb in verbs.items())
    return ZSH.replace("@VERBS@", names).replace("@CASES@", "\n".join(cases))
