# The verbs of `make chaos` that both kinds of cluster share. Each kind defines `inside`, which runs a command in its node.
# shellcheck shell=bash

# The node's /run is its own, so nothing is left on the machine.
small_volume=/run/procfab-small-volume
small_volume_mib=256

# usage: signal NAME CONTAINER-ID
signal() { inside ctr -n k8s.io tasks kill --signal "$1" "$2"; }

# A file system in memory, made to be filled. `make` prints where the node has it.
small-volume() {
  case ${1:-} in
    make)
      small-volume remove
      inside mount --mkdir -t tmpfs -o "size=${small_volume_mib}m" tmpfs $small_volume
      echo $small_volume
      ;;
    fill)
      inside mountpoint -q $small_volume || die "there is no small volume to fill; make it first"
      [[ $(inside env LC_ALL=C dd if=/dev/zero of=$small_volume/ballast bs=1M count=$((small_volume_mib + 1)) 2>&1) == *"No space left"* ]] ||
        die "$small_volume did not fill up"
      ;;
    free) inside rm -f $small_volume/ballast ;;
    remove) if inside mountpoint -q $small_volume; then inside umount --lazy $small_volume; fi ;;
    *) die "usage: small-volume make|fill|free|remove" ;;
  esac
}
