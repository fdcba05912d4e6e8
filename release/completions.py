"""Shell completions, made from the help that each program prints from its table of flags."""

import re
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

_COMMAND = re.compile(r"^  kiln (\w+) .*? ([A-Z][a-z].*)$", re.MULTILINE)
_FLAG = re.compile(r"  (?:(-\w), )?(--[\w-]+) (\S*) +(\S.*)")
_GLOW_FLAG = re.compile(r"(?<![\w-])(-[a-z][\w-]+)(?:=(\S+))?")


@dataclass(frozen=True)
class Flag:
    names: tuple[str, ...]
    value: str  # what the help calls it; empty for a switch
    help: str = ""

    @property
    def choices(self) -> list[str]:
        if self.value == "TARGET":
            return ["native", "wasm"]
        return self.value.split("|") if re.fullmatch(r"[\w-]+(\|[\w-]+)+", self.value) else []


@dataclass(frozen=True)
class Command:
    name: str
    summary: str
    flags: list[Flag]


def _help(*command: str | Path) -> str:
    return subprocess.check_output([*command, "--help"], text=True)


def _parse_flag(line: str) -> Flag:
    match = _FLAG.fullmatch(line)
    if not match:
        raise ValueError(f"cannot read this line of the help: {line}")
    alias, name, value, text = match.groups()
    return Flag((name, alias) if alias else (name,), value, text)


def read_commands(kiln: Path) -> list[Command]:
    commands = []
    for name, summary in _COMMAND.findall(_help(kiln)):
        lines = [line for line in _help(kiln, name).splitlines() if line.startswith("  -")]
        flags = [*map(_parse_flag, lines), Flag(("--help",), "", "list the options")]
        commands.append(Command(name, summary, flags))
    return commands


def read_glow_flags(program: Path) -> list[Flag]:
    values: dict[str, str] = {}
    for name, value in _GLOW_FLAG.findall(_help(program)):
        values[name] = values.get(name) or value
    return [Flag((name,), value) for name, value in values.items()]


def _bash_cases(flags: list[Flag], indent: str) -> str:
    lines = []
    for flag in flags:
        if flag.value:
            words = f"-W {shlex.quote(' '.join(flag.choices))}"
            source = {"DIR": "-d", "FILE": "-f"}.get(flag.value, words)
            lines.append(f"  {'|'.join(flag.names)}) source=({source}) ;;")
    names = " ".join(name for flag in flags for name in flag.names)
    lines = ["case $flag in", *lines, f"  *) [[ $word != -* ]] || source=(-W '{names}') ;;", "esac"]
    return "\n".join(indent + line for line in lines)


def _bash(program: str, body: str) -> str:
    function = "_" + program.replace("-", "_")
    return f"""{function}() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} flag=${{COMP_WORDS[COMP_CWORD - 1]}} source=(-f)
  # Bash makes a word of each "=".
  if [[ $word == = ]]; then
    word=
  elif [[ $flag == = ]]; then
    flag=${{COMP_WORDS[COMP_CWORD - 2]}}
  fi
{body}
  mapfile -t COMPREPLY < <(compgen "${{source[@]}}" -- "$word")
  [[ ${{source[0]}} == -W ]] || compopt -o filenames 2>/dev/null
  return 0
}}
complete -F {function} {program}
"""


def _bash_commands(commands: list[Command]) -> str:
    names = " ".join(command.name for command in commands)
    lines = ["  case $COMP_CWORD:${COMP_WORDS[1]} in"]
    lines.append(f"    1:*) source=(-W '{names} --help --version') ;;")
    for command in commands:
        lines += [f"    *:{command.name})", _bash_cases(command.flags, "      "), "      ;;"]
    return "\n".join([*lines, "  esac"])


def _zsh_arguments(flags: list[Flag]) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([][:\\])", r"\\\1", text)

    specs = []
    for flag in flags:
        words = f"({' '.join(flag.choices)})" if flag.choices else " "
        action = {"DIR": "_files -/", "FILE": "_files"}.get(flag.value, words)
        about = f"[{escaped(flag.help)}]" if flag.help else ""
        tail = f"={about}:{escaped(flag.value)}:{action}" if flag.value else about
        specs += [f"*{name}{tail}" for name in flag.names]
    return " \\\n    ".join(["_arguments", *map(shlex.quote, [*specs, "*:file:_files"])])


def _zsh_commands(commands: list[Command]) -> str:
    described = " ".join(shlex.quote(f"{each.name}:{each.summary}") for each in commands)
    cases = "".join(f"  {each.name}) {_zsh_arguments(each.flags)} ;;\n" for each in commands)
    return f"""if ((CURRENT == 2)); then
  local -a subcommands=({described})
  _describe command subcommands
  return
fi
shift words
((CURRENT--))
case $words[1] in
{cases}esac"""


def _fish_quote(text: str) -> str:
    return "'" + re.sub(r"(['\\])", r"\\\1", text) + "'"


def _fish_flags(start: str, flags: list[Flag]) -> list[str]:
    lines = []
    for flag in flags:
        parts = [start]
        for name in flag.names:
            kind = "-l" if name.startswith("--") else "-s" if len(name) == 2 else "-o"
            parts.append(f"{kind} {name.lstrip('-')}")
        if flag.value:
            words = f"-x -a '{' '.join(flag.choices)}'" if flag.choices else "-x"
            folders = "-x -a '(__fish_complete_directories)'"
            parts.append({"DIR": folders, "FILE": "-r"}.get(flag.value, words))
        if flag.help:
            parts.append(f"-d {_fish_quote(flag.help)}")
        lines.append(" ".join(parts))
    return lines


def _fish_commands(commands: list[Command]) -> list[str]:
    lines = []
    for command in commands:
        name, summary = command.name, _fish_quote(command.summary)
        lines.append(f"complete -c kiln -n __fish_use_subcommand -f -a {name} -d {summary}")
        start = f"complete -c kiln -n '__fish_seen_subcommand_from {name}'"
        lines += _fish_flags(start, command.flags)
    return lines


def scripts(program: Path) -> dict[str, str]:
    """By path under share/, where each shell looks for them."""
    name = program.name
    if name == "kiln":
        commands = read_commands(program)
        bash, zsh = _bash_commands(commands), _zsh_commands(commands)
        fish = _fish_commands(commands)
    else:
        flags = read_glow_flags(program)
        bash, zsh = _bash_cases(flags, "  "), _zsh_arguments(flags)
        fish = _fish_flags(f"complete -c {name}", flags)
    return {
        f"bash-completion/completions/{name}": _bash(name, bash),
        f"zsh/site-functions/_{name}": f"#compdef {name}\n{zsh}\n",
        f"fish/vendor_completions.d/{name}.fish": "\n".join([*fish, ""]),
    }
