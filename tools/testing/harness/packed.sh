#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
#
# A guest with a rivet device, packed into this file. `make pack` fills in the values
# below, and appends the parts. guest/mailbox.py describes the files that the guest
# and this script exchange.
set -eu

block=@block@ scratch=@scratch@ emulated_cpu=@emulated_cpu@
kernel_arguments='@kernel_arguments@'
# Each part's first block, and its number of blocks.
kernel='@kernel@' initramfs='@initramfs@' tree='@tree@' modules='@modules@'

self=$0 qemu=${RIVET_QEMU:-qemu-system-x86_64}
cpus=2 memory=3G timeout='' accel=''
boot_seconds=900 most_unread=16777216 harness_failed=125

usage() {
	cat <<-END
		usage: $self [--cpus N] [--mem SIZE] [--timeout SECONDS] [--accel kvm|tcg] [COMMAND...]

		Runs COMMAND, or a shell, in a virtual machine that has the RDMA device rivet0.
		The guest shares the current folder, and has no network. This needs only
		$qemu, and exits with the command's status, or with 125 if the guest fails.
	END
}

fail() {
	printf 'rivet: %s\n' "$1" >&2
	exit "$harness_failed"
}

fail_with_log() {
	printf 'rivet: %s\n--- end of the kernel log ---\n' "$1" >&2
	cat "$run/console" "$run/qemu" | tail -n 100 >&2
	exit "$harness_failed"
}

# QEMU reads two commas as one that belongs to a value.
escape() {
	printf '%s\n' "$1" | sed 's/,/,,/g'
}

extract() {
	dd if="$self" of="$run/$1" bs="$block" skip="${2% *}" count="${2#* }" 2> /dev/null
}

# The options of a disk that QEMU reads straight from this file.
part() {
	printf 'id=%s,if=none,driver=raw,read-only=on,offset=%s,size=%s,file.locking=off,%s' "$1" \
		$((${2% *} * block)) $((${2#* } * block)) "file.driver=file,file.filename=$(escape "$self")"
}

machine() {
	set -- "$qemu" -nodefaults -no-user-config -no-reboot -display none -smp "$cpus" -m "$memory" \
		-chardev "file,id=console,path=$(escape "$run/console")" -serial chardev:console \
		-kernel "$run/kernel" -initrd "$run/initramfs" "$@"
	# QEMU is to end even if this script is killed.
	! setpriv --pdeathsig KILL true 2> /dev/null || exec setpriv --pdeathsig KILL "$@"
	exec "$@"
}

running() {
	kill -0 "$guest" 2> /dev/null
}

stop() {
	[ -z "$guest" ] || { kill "$guest" 2> /dev/null; wait "$guest" 2> /dev/null; } || true
	guest=''
}

# /dev/kvm can open on a host where no guest survives, so only a boot counts.
kvm_boots() {
	[ -r /dev/kvm ] && [ -w /dev/kvm ] || return
	machine -accel kvm -cpu host -append "console=ttyS0 rdinit=/bin/busybox -- poweroff -f" \
		> /dev/null 2>&1 &
	guest=$! deadline=$(($(date +%s) + 15))
	while running && [ "$(date +%s)" -lt "$deadline" ]; do
		sleep 0.1
	done
	stop
	grep -qs 'reboot: Power down' "$run/console"
}

# QEMU 7.2 crashes a guest whose CPUs run in parallel while it patches its own code.
emulator() {
	case $("$qemu" --version) in
	*' version '[0-9].*) echo tcg,thread=single ;;
	*) echo tcg,thread=multi ;;
	esac
}

# shellcheck disable=SC2317 # It is called by a trap.
clean_up() {
	stop
	[ -z "$feeder" ] || kill -KILL "$feeder" 2> /dev/null || true
	rm -rf "$run"
}

# Files 4 and 5 stay open, so each call shows only what is new.
show_output() {
	cat <&4
	cat <&5 >&2
}

# Input that the command does not read must not fill the disk.
pace_input() {
	taken=$(cat "$mail/0.taken") signal=CONT
	[ $(($(wc -c < "$mail/0") - ${taken:-0})) -lt "$most_unread" ] || signal=STOP
	kill -s "$signal" "$feeder" 2> /dev/null && return
	touch "$mail/0.end"
	feeder=''
}

while [ $# -gt 0 ]; do
	case $1 in
	--cpus | --mem | --timeout | --accel)
		[ $# -gt 1 ] || fail "$1 needs a value"
		option=$1=$2
		shift 2 ;;
	-h | --help) usage; exit ;;
	--) shift; break ;;
	-*) option=$1; shift ;;
	*) break ;;
	esac
	case $option in
	--cpus=*) cpus=${option#*=} ;;
	--mem=*) memory=${option#*=} ;;
	--timeout=*[!0-9]* | --timeout=0?* | --timeout=) fail "--timeout takes whole seconds, such as 600" ;;
	--timeout=*) timeout=${option#*=} ;;
	--accel=kvm | --accel=tcg) accel=${option#*=} ;;
	*) fail "$option is not understood: see $self --help" ;;
	esac
done

command -v "$qemu" > /dev/null || fail "$qemu is missing: install QEMU, or name it in RIVET_QEMU"
workdir=$(pwd -P)
[ "$workdir" != / ] || fail "/ cannot be the working folder"
size=$(((${modules% *} + ${modules#* }) * block))
[ "$(wc -c < "$self")" -eq "$size" ] || fail "$self should have $size bytes: copy it again"

guest='' feeder='' run=$(mktemp -d)
trap clean_up EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 141' PIPE
trap 'exit 143' TERM
extract kernel "$kernel"
extract initramfs "$initramfs"
dd if=/dev/null of="$run/scratch" bs=1 seek="$scratch" 2> /dev/null

mail=$run/mailbox
mkdir "$mail"
touch "$mail/0" "$mail/0.taken" "$mail/1" "$mail/2" "$mail/argv"
[ $# = 0 ] || printf '%s\0' "$@" > "$mail/argv"
printf '%s\0' "$workdir" > "$mail/workdir"
env -0 > "$mail/environment"
exec 3<&0 4< "$mail/1" 5< "$mail/2"

if [ $# = 0 ] && [ -t 0 ]; then
	stty size > "$mail/terminal"
	set -- -device virtio-serial-pci -chardev stdio,id=terminal,signal=off \
		-device virtconsole,chardev=terminal
else
	timeout=${timeout:-3600}
	set --
	exec 3< /dev/null
fi

if [ "$accel" = kvm ] || { [ -z "$accel" ] && kvm_boots; }; then
	set -- "$@" -accel kvm -cpu host
else
	set -- "$@" -accel "$(emulator)" -cpu "$emulated_cpu"
fi
machine "$@" -append "console=ttyS0 $kernel_arguments" \
	-drive "$(part tree "$tree")" -device virtio-blk-pci,drive=tree,serial=tree \
	-drive "$(part modules "$modules")" -device virtio-blk-pci,drive=modules,serial=modules \
	-drive "id=scratch,if=none,format=raw,cache=unsafe,file=$(escape "$run/scratch")" \
	-device virtio-blk-pci,drive=scratch,serial=scratch \
	-virtfs "local,path=$(escape "$mail"),mount_tag=mailbox,security_model=none" \
	-virtfs "local,path=$(escape "$workdir"),mount_tag=work,security_model=none,multidevs=remap" \
	<&3 2> "$run/qemu" &
guest=$! started='' deadline=$(($(date +%s) + boot_seconds))
touch "$run/console"
if [ -t 0 ]; then
	touch "$mail/0.end"
else
	exec 3<&0
	cat <&3 >> "$mail/0" &
	feeder=$!
fi

until [ -e "$mail/status" ]; do
	show_output
	[ -z "$feeder" ] || pace_input
	if [ -z "$started" ] && [ -e "$mail/started" ]; then
		started=yes deadline=$((${timeout:-0} ? $(date +%s) + ${timeout:-0} : 0))
	fi
	running || fail_with_log "the guest died"
	[ "$deadline" = 0 ] || [ "$(date +%s)" -lt "$deadline" ] || fail_with_log "the guest timed out"
	sleep 0.2
done
show_output
[ ! -e "$mail/failed" ] || fail_with_log "$(cat "$mail/failed")"
exit "$(cat "$mail/status")"
