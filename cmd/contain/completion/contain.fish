# fish completion for contain. The program supplies the candidates.
function __contain_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l lines ($words[1] __complete -- $words[2..] "$current" 2>/dev/null)
    switch "$lines[1]"
        case :files
            __fish_complete_path (string replace -r -- '^--[^=]*=' '' "$current")
        case :command
            # The next line says how many words precede the workload's command.
            set -e words[1..(math $lines[2] + 1)]
            complete -C (string join -- ' ' (string escape -- $words) "$current")
        case '*'
            string join -- \n $lines
    end
end
complete -c contain -f -a '(__contain_complete)'
