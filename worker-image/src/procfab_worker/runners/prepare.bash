# The init step of a `command` worker's pod: fills the folder that command.py describes.
# usage: prepare.bash FOLDER
set -euo pipefail

mkdir -p "$1/bin" "$1/outputs"
cp -f "$BASH" "$1/bin/bash"
cp -f "${0%/*}/launch.bash" "$1/bin"
# Each line is "name => path (address)", or for the loader "path (address)".
while read -r name arrow path _; do
  if [[ $arrow == '=>' ]]; then
    cp -fL "$path" "$1/bin/${name##*/}"
  elif [[ $name == /* ]]; then
    cp -fL "$name" "$1/bin/loader"
  fi
done < <(LD_TRACE_LOADED_OBJECTS=1 "$BASH")

for pipe in start status stdout stderr; do
  [[ -p $1/$pipe ]] || mkfifo "$1/$pipe"
done
