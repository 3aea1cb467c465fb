#!/bin/busybox sh
# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
# shellcheck shell=dash
#
# A guest's first process: makes the Debian tree the root and starts the agent.
# Any failure ends init, and so the guest, with the reason on the console.
set -e

/bin/busybox mkdir -p /dev /proc /sys /tree /modules/lower /changes /new
/bin/busybox mount -t proc proc /proc
/bin/busybox --install -s /bin
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev

while read -r module options; do
	insmod "/modules/$module.ko" ${options:+"$options"}
done < /modules/order

# Gives each disk a name by its serial number.
mkdir -p /dev/disk/by-id
for disk in /sys/block/vd*; do
	[ ! -e "$disk" ] || ln -s "../../${disk##*/}" "/dev/disk/by-id/virtio-$(cat "$disk/serial")"
done

# mount_share TAG FOLDER: a packed guest has an image in place of the host's folder.
mount_share() {
	if [ -e "/dev/disk/by-id/virtio-$1" ]; then
		mount -t squashfs -o ro "/dev/disk/by-id/virtio-$1" "$2"
	elif [ -d /sys/bus/virtio/drivers/9pnet_virtio ] && grep -qw 9p /proc/filesystems; then
		mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 "$1" "$2"
	else
		mount -t virtiofs -o ro "$1" "$2"
	fi
}

# lay_over LOWER NAME TARGET: writes go to /changes/NAME.
lay_over() {
	mkdir -p "/changes/$2" "/changes/$2.work"
	mount -t overlay -o "lowerdir=$1,upperdir=/changes/$2,workdir=/changes/$2.work" "$2" "$3"
}

mount_share tree /tree
if [ -e /dev/disk/by-id/virtio-root ]; then
	mount -t ext4 /dev/disk/by-id/virtio-root /changes
else
	mount -t tmpfs -o mode=755 changes /changes
fi
mkdir -p /changes/root
cp -a /payload/. /changes/root
rm -r /payload

modules=usr/lib/modules/$(uname -r)
if [ -d "/tree/$modules" ]; then
	lay_over /tree root /new
else
	mkdir -p "/changes/root/$modules"
	mv "/changes/root/$modules" /changes/modules
	mkdir "/changes/root/$modules"
	lay_over /tree root /new
	mount_share modules /modules/lower
	lay_over /modules/lower modules "/new/$modules"
fi

cd /new
mount -t proc proc proc
mount -t sysfs sysfs sys
mount -t configfs configfs sys/kernel/config
mount -t debugfs debugfs sys/kernel/debug
mount -t tracefs tracefs sys/kernel/tracing
mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -t devtmpfs devtmpfs dev
mkdir dev/pts dev/shm
mount -t devpts devpts dev/pts
mount -t tmpfs -o mode=1777 shm dev/shm
mount -t tmpfs -o mode=1777 tmp tmp
mount -t tmpfs -o mode=755 run run
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin
ln -s fd/1 dev/stdout
ln -s fd/2 dev/stderr

echo '+memory +pids +rdma' > sys/fs/cgroup/cgroup.subtree_control
printf '127.0.0.1 localhost rivet\n::1 localhost\n' > etc/hosts
hostname rivet
# Duplicate address detection would keep IPv6 from a new netdev for seconds.
# New namespaces inherit the setting.
echo 0 > proc/sys/net/ipv6/conf/default/accept_dad
echo 1 > proc/sys/net/core/devconf_inherit_init_net
ip link set lo up

for online in sys/devices/system/cpu/cpu*/online; do
	[ ! -e "$online" ] || echo 1 > "$online"
done

# switch_root, not chroot: the kernel looks for modprobe in the real root. The
# shell stays as process 1 to reap orphans.
export PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root LANG=C.UTF-8
exec switch_root /new /bin/sh -c 'cd /opt/rivet/tools/testing && python3 -m harness.guest; exit'
