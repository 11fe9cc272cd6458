#!/bin/bash
# Runs inside a machine's new namespaces, for machines.sh: mount its files, and become its systemd.
set -eu
top=$1 name=$2 python_home=$3 card=$4

mount --make-rprivate /
cd "$top/$name"
mount -t overlay overlay -o "lowerdir=$top/debian,upperdir=changes,workdir=work" root
cd root
mkdir -p opt/python home/pi srv/card old
mount --bind -o ro "$python_home" opt/python
mount --bind "$top/home" home/pi
mount --bind "$card" srv/card

# The machine must not be able to change the settings, the devices or the clock of the computer that it runs on.
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -t tmpfs -o mode=755 tmpfs dev
for device in null zero full random urandom tty; do cp -a "/dev/$device" dev/; done
mkdir dev/pts dev/shm
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
ln -s pts/ptmx dev/ptmx

pivot_root . old
umount --lazy /old
# systemd hands credentials to a service through a mount, which has to propagate within the machine.
mount --make-rshared /
exec env --ignore-environment container=other \
    setpriv --bounding-set=-sys_module,-sys_time,-sys_rawio,-wake_alarm /lib/systemd/systemd
