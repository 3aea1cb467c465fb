# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
# shellcheck shell=bash
#
# Completion for rivet(8). Commands and options are read from its --help.

_rivet_devices()
{
	local path

	for path in /sys/class/infiniband/*; do
		[[ $(readlink "$path/device") == */rivet.* ]] && printf '%s\n' "${path##*/}"
	done
}

_rivet_models()
{
	"$1" models | awk '!NF { exit } { print $1 }'
	compgen -f -- "$2"
}

_rivet()
{
	local tool=$1 current=$2 previous=$3 word choices words=() length=1

	for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
		[[ $word == -* ]] || words+=("$word")
	done
	[[ ${words[0]-} == @(ioc|fault|fabric|cluster) ]] && length=2

	if [[ ${words[0]-} == run && $previous == --disable ]]; then
		choices=$("$tool" run --list-checks | awk 'NR > 1 { print $1 }')
	elif [[ ${words[0]-} == run && $current != -* ]]; then
		choices=$(compgen -f -- "$current"; [[ $current ]] && compgen -c -- "$current")
	elif [[ $current == -* ]]; then
		choices=$("$tool" "${words[@]:0:length}" --help 2> /dev/null |
			grep -o -e '--[a-z][a-z-]*'; echo --help)
	elif [[ $previous == --limit ]]; then
		choices=$("$tool" models rivet | awk 'NR > 1 { print $1 "=" }')
		compopt -o nospace 2> /dev/null
	elif [[ $previous == @(--like|models) || ( ${words[0]-} == set && $previous == like ) ]]; then
		choices=$(_rivet_models "$tool" "$current")
	elif [[ ${words[0]-} == models ]]; then
		choices=
	elif (( ${#words[@]} < length )); then
		choices=$("$tool" "${words[@]}" --help |
			awk -v n="$length" '/^  [a-z]/ && $1 != "rivet" { print $n }')
	elif [[ $previous == --topology ]]; then
		choices=$(compgen -f -- "$current"; echo fat-tree:)
	elif [[ ${words[*]:0:2} == 'cluster link' ]] && (( ${#words[@]} == 3 )); then
		choices=$(printf '%s\n' down up clear)
	elif [[ ${words[0]} == cluster ]]; then
		[[ ${words[1]} == @(exec|partition|heal|link) && $previous != --* ]] &&
			choices=$("$tool" cluster list 2> /dev/null | awk 'NR > 1 { print $2 }')
	elif [[ ${words[0]} == bench ]]; then
		[[ $previous == --only ]] && choices=$(printf '%s\n' lat rate lists bw)
	elif [[ ${words[0]} == cdi ]]; then
		[[ $previous == --output ]] && choices=$(compgen -f -- "$current")
	elif [[ ${words[0]} == doctor && $current == */* ]]; then
		choices=$(compgen -f -- "$current")
	elif [[ ${words[0]} == up ]]; then
		[[ $previous == --name ]] || choices=$(ls /sys/class/net)
	elif (( ${#words[@]} == length )) && [[ $previous != --@(count|interval|fabric) ]]; then
		choices=$(_rivet_devices)
	elif [[ ${words[*]:0:2} == 'fault add' ]] && (( ${#words[@]} == 3 )); then
		choices=$(printf '%s\n' fail error drop delay rnr corrupt rate strict)
	elif [[ ${words[*]:0:2} == 'fabric link' ]] && (( ${#words[@]} == 3 )); then
		choices=$(printf '%s\n' down up)
	elif [[ ${words[0]} == event ]] && (( ${#words[@]} == 2 )); then
		choices=$(printf '%s\n' port-down port-up fatal qp-error)
	elif [[ ${words[0]} == set ]] && (( ${#words[@]} == 2 )); then
		choices=$(printf '%s\n' direct ack-delay like)
	elif [[ ${words[0]} == set && ${words[2]-} == direct ]] && (( ${#words[@]} == 3 )); then
		choices=$(printf '%s\n' on off cross-netns)
	fi

	# Not through compgen -W, which would expand what is in a device's name.
	COMPREPLY=()
	while IFS= read -r word; do
		[[ $word && $word == "$current"* ]] && COMPREPLY+=("$(printf %q "$word")")
	done < <(sort -u <<< "${choices-}")
}

complete -F _rivet rivet
