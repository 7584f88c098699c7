/* Each script only passes the line to `plimsoll __complete`, so it never goes out of date. */
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "cli/command.h"
#include "cli/flags.h"

// clang-format off
static const char bash[] =
    "_plimsoll() {\n"
    "    local words lines line=${COMP_LINE:0:COMP_POINT} typed=$2\n"
    "    # COMP_WORDS is also split at = and :, which names may hold.\n"
    "    read -a words <<<\"${line}x\"\n"
    "    words[-1]=${words[-1]%x}\n"
    "    words=(\"${words[@]/#\\~\\//$HOME/}\")\n"
    "    mapfile -t lines < <(\"${words[0]}\" __complete \"${words[@]:1}\" 2>/dev/null)\n"
    "    ((${#lines[@]})) || return\n"
    "    case ${lines[-1]} in\n"
    "    :0) compopt -o default ;;\n"
    "    :16) compopt -o dirnames ;;\n"
    "    esac\n"
    "    unset 'lines[-1]'\n"
    "    local whole=${words[-1]#-*=}\n"
    "    lines=(\"${lines[@]%%$'\\t'*}\")\n"
    "    COMPREPLY=(\"${lines[@]#\"${whole%\"$typed\"}\"}\")\n"
    "}\n"
    "complete -F _plimsoll plimsoll\n";

static const char zsh[] =
    "#compdef plimsoll\n"
    "_plimsoll() {\n"
    "    local -a line=(\"${(@Q)words[1,CURRENT-1]}\" \"${(Q)PREFIX}\") lines candidates\n"
    "    line=(\"${(@)line/#\\~\\//$HOME/}\")\n"
    "    lines=(\"${(@f)$($line[1] __complete \"${(@)line[2,-1]}\" 2>/dev/null)}\")\n"
    "    compset -P 1 '-*='\n"
    "    case $lines[-1] in\n"
    "    :0) _files ;;\n"
    "    :16) _files -/ ;;\n"
    "    *)\n"
    "        candidates=(\"${(@)${(@)lines[1,-2]//:/\\\\:}/$'\\t'/:}\")\n"
    "        _describe plimsoll candidates\n"
    "        ;;\n"
    "    esac\n"
    "}\n"
    "if [[ $funcstack[1] == _plimsoll ]]; then _plimsoll; else compdef _plimsoll plimsoll; fi\n";

static const char fish[] =
    "function __plimsoll_complete\n"
    "    set -l words (string replace -r '^~/' $HOME/ -- (commandline -opc))\n"
    "    set -l typed (commandline -ct)\n"
    "    set -l lines ($words[1] __complete $words[2..] \"$typed\" 2>/dev/null)\n"
    "    set -l flag (string match -r -- '^-[^=]*=' \"$typed\")\n"
    "    set typed (string replace -r -- '^-[^=]*=' '' \"$typed\")\n"
    "    switch \"$lines[-1]\"\n"
    "        case :0\n"
    "            set lines (__fish_complete_path \"$typed\")\n"
    "        case :16\n"
    "            set lines (__fish_complete_directories \"$typed\")\n"
    "        case '*'\n"
    "            set lines $lines[..-2]\n"
    "    end\n"
    "    string join \\n -- \"$flag\"$lines\n"
    "end\n"
    "complete -c plimsoll -f -a '(__plimsoll_complete)'\n";
// clang-format on

static int completion_main(int argc, char **argv)
{
    static const char *const shells[] = { "bash", "zsh", "fish", NULL };
    static const char *const scripts[] = { bash, zsh, fish };
    static const struct pl_usage_text usage = {
        .synopsis = "completion bash|zsh|fish",
        .description =
            "Prints a script that completes commands, flags, and the names of pods, nodes,\n"
            "namespaces and contexts. For `kubectl plimsoll`, kubectl's own completion does that\n"
            "if a link to this program named kubectl_complete-plimsoll is on PATH.",
        .examples = "source <(plimsoll completion bash)    # in ~/.bashrc\n"
                    "source <(plimsoll completion zsh)     # in ~/.zshrc, after compinit\n"
                    "plimsoll completion fish > ~/.config/fish/completions/plimsoll.fish\n",
        .operands = shells,
    };
    int status = pl_flags_parse(&usage, NULL, 0, &argc, argv);
    if (status != PL_FLAGS_PARSED)
        return status;

    for (size_t i = 0; argc == 2 && shells[i]; i++)
        if (pl_text_equal(argv[1], shells[i]))
            return fputs(scripts[i], stdout) < 0 || fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
    return pl_usage_error("name one shell: bash, zsh or fish");
}

PL_COMMAND("completion", completion_main, "Print a shell's completion script");
