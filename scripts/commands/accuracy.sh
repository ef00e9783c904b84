# shellcheck shell=bash
# accuracy [NAME...]         fit the presets again, and remake the figures and plots of docs/accuracy.md
source scripts/common.sh
configure python3

# Each script in scripts/accuracy owns one section of the page. A fit rewrites data/, which the program embeds.
names=("$@")
((${#names[@]})) || mapfile -t names < <(find scripts/accuracy -maxdepth 1 -name '*.py' ! -name page.py -printf '%f\n' | sed 's/\.py$//' | sort)
for name in "${names[@]}"; do
  build meshwright fit_presets
  python3 -B "scripts/accuracy/$name.py"
done
