# shellcheck shell=bash
# gpu-check [--stand-in]     pack build/gpu-check, a folder whose run.sh checks the CUDA back end on a machine's GPUs
source scripts/common.sh
configure

folder=build/gpu-check
if [[ $* == --stand-in ]]; then
  folder=$folder-stand-in speed=stand_in_speed backend=build/lib/stand-in/libmeshwright_cuda.so
elif [[ -n $* ]]; then
  echo "Usage: ./dev gpu-check [--stand-in]" >&2
  exit 2
elif grep 'No CUDA back end' build/configure.log >&2; then
  exit 3
else
  speed=gpu_speed backend=build/lib/meshwright/libmeshwright_cuda.so
fi
build meshwright test_exec_conformance "$speed"

rm -rf "$folder"
mkdir -p "$folder/bin" "$folder/lib/meshwright"
cp tests/gpu_check/run.sh "$folder"
cp build/bin/{meshwright,test_exec_conformance} "$folder/bin"
cp "build/bin/$speed" "$folder/bin/gpu_speed"
cp "$backend" build/lib/meshwright/meshwright-rank "$folder/lib/meshwright"
strip "$folder"/bin/* "$folder"/lib/meshwright/*

# Every library goes along but NVIDIA's, and the C and C++ run-times, which have to match the machine's own.
ldd "$folder"/bin/* "$folder"/lib/meshwright/* | awk '$2 == "=>" && $3 ~ /^\// { print $3 }' | sort -u |
  grep -vE '/lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s|nccl)\.so' | xargs cp -t "$folder/lib"

megabytes=$(du -sm "$folder" | cut -f1)
glibc=$(find "$folder/bin" "$folder/lib" -type f -exec objdump -T {} + | grep -o 'GLIBC_[0-9.]*' | sort -Vu | tail -1)
((megabytes < 50)) || { echo "$folder has $megabytes MB, which is over the limit of 50" >&2; exit 1; }
echo "Packed $folder: $megabytes MB, for glibc ${glibc#GLIBC_} or later."
echo "Copy it to a machine with a GPU, and start run.sh in it."
