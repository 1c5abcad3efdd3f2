#compdef contain
# zsh completion for contain. The program supplies the candidates.
_contain() {
	local -a lines
	lines=(${(f)"$($words[1] __complete -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
	case $lines[1] in
	:files)
		compset -P '--*='
		_files
		;;
	:command)
		# The next line says how many words precede the workload's command.
		shift $((lines[2] + 1)) words
		((CURRENT -= lines[2] + 1))
		_normal
		;;
	*)
		lines=("${(@)lines/$'\t'/:}")
		_describe contain lines
		;;
	esac
}

if [[ $funcstack[1] == _contain ]]; then
	_contain "$@"
else
	compdef _contain contain
fi
