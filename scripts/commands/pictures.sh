# shellcheck shell=bash
# pictures                   regenerate the screenshots in docs/pictures
source scripts/common.sh
configure "${gui_packages[@]}" xvfb xauth pngquant
build meshwright-gui

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export MESHWRIGHT_DB=$work/runs.db
mkdir -p docs/pictures

# shoot NAME SCALE ARGUMENT...
shoot() {
  QT_SCALE_FACTOR=$2 xvfb-run --auto-servernum --server-args='-screen 0 2800x1600x24' \
    build/bin/meshwright-gui "${@:3}" --screenshot "$work/$1.png"
  pngquant --force --nofs --strip --output "docs/pictures/$1.png" "$work/$1.png"
}

for _ in 1 2 3 4 5; do
  build/bin/meshwright run pipeline --iters 3 >/dev/null
done

shoot window 2 llama-70b batch.global=96 pipeline.chunks=2
shoot mesh 1 deepseek-v3 --view mesh
shoot reshard 1 'shape=[4096,4096]' src.mesh=2x2 'src.placements=[S0,S1]' dst.mesh=4-6 'dst.placements=[S1]'
shoot timeline 1 llama-70b batch.global=64 pipeline.schedule=1f1b pipeline.chunks=1 --view timeline --theme dark
shoot memory 1 mixtral batch.global=128 --view memory
shoot traffic 1 mixtral --view traffic --theme dark
shoot search 1 mixtral --view search
shoot sweep 1 mixtral --view sweep --theme dark
shoot runs 1 pipeline --view runs
