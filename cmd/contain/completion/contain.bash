# bash completion for contain. The program supplies the candidates.
_contain() {
	local current=$2 line
	local -a lines=()
	while IFS= read -r line; do
		lines+=("${line%%$'\t'*}")
	done < <("$1" __complete -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)

	case ${lines[0]-} in
	:files)
		COMPREPLY=()
		compopt -o default 2>/dev/null
		;;
	:command)
		# The next line says how many words precede the workload's command.
		local start=$((lines[1] + 1))
		if declare -F _command_offset >/dev/null; then
			_command_offset "$start"
		elif ((COMP_CWORD == start)) && [[ $current != */* ]]; then
			# shellcheck disable=SC2207 # bash 3 has no mapfile
			COMPREPLY=($(compgen -c -- "$current"))
		else
			compopt -o default 2>/dev/null
		fi
		;;
	*)
		# bash makes a word of the "=" in --flag=value, and replaces what follows it.
		COMPREPLY=(${lines[@]+"${lines[@]}"})
		;;
	esac
}
complete -F _contain contain
