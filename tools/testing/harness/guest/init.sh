#!/bin/busybox sh
# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
# shellcheck shell=dash
#
# A guest's first process: makes the Debian tree the root and starts the agent.
# Any failure ends init, and so the guest, with the reason on the console.
set -e

/bin/busybox mkdir -p /dev /proc /tree /scratch /new
/bin/busybox mount -t proc proc /proc
/bin/busybox --install -s /bin

while read -r module options; do
	insmod "/modules/$module.ko" ${options:+"$options"}
done < /modules/order

read_only=ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000
mount -t 9p -o "$read_only" tree /tree
if [ -e /modules/virtio_blk.ko ]; then
	mount -t devtmpfs devtmpfs /dev
	mount -t ext4 /dev/vda /scratch
else
	mount -t tmpfs -o mode=755 scratch /scratch
fi
mkdir -p /scratch/upper /scratch/work
cp -a /payload/. /scratch/upper
rm -r /payload
mount -t overlay -o lowerdir=/tree,upperdir=/scratch/upper,workdir=/scratch/work root /new

cd /new
modules=usr/lib/modules/$(uname -r)
if [ ! -d "$modules" ]; then
	mkdir -p "$modules"
	mount -t 9p -o "$read_only" modules "$modules"
fi
mount -t proc proc proc
mount -t sysfs sysfs sys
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
