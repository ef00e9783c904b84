# shellcheck shell=bash
# gpu-check [--stand-in]     pack a folder whose run.sh checks the CUDA back end, and run it where there is a GPU
source scripts/common.sh
configure

folder=build/gpu-check
if [[ $* == --stand-in || $* == "--stand-in --plant-hang" ]]; then
  folder=$folder-stand-in speed=stand_in_speed backend=build/lib/stand-in/libmeshwright_cuda.so
elif [[ -n $* ]]; then
  echo "Usage: ./dev gpu-check [--stand-in [--plant-hang]]" >&2
  exit 2
elif grep 'No CUDA back end' build/configure.log >&2; then
  exit 3
else
  speed=gpu_speed backend=build/lib/meshwright/libmeshwright_cuda.so
fi
build meshwright test_exec_conformance "$speed"
[[ $speed == stand_in_speed ]] || build meshwright_cuda

rm -rf "$folder"
mkdir -p "$folder/bin" "$folder/lib/meshwright"
cp tests/gpu_check/{run.sh,*.py} "$folder"
cp build/bin/{meshwright,test_exec_conformance} "$folder/bin"
cp "build/bin/$speed" "$folder/bin/gpu_speed"
cp "$backend" build/lib/meshwright/{meshwright-rank,libmeshwright_cpu.so} "$folder/lib/meshwright"
strip "$folder"/bin/* "$folder"/lib/meshwright/*

# Every library goes along but NVIDIA's, and the C and C++ run-times, which have to match the machine's own.
ldd "$folder"/bin/* "$folder"/lib/meshwright/* | awk '$2 == "=>" && $3 ~ /^\// { print $3 }' | sort -u |
  grep -vE '/lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s|nccl)\.so' | xargs cp -t "$folder/lib"

megabytes=$(du -sm "$folder" | cut -f1)
glibc=$(find "$folder/bin" "$folder/lib" -type f -exec objdump -T {} + | grep -o 'GLIBC_[0-9.]*' | sort -Vu | tail -1)
((megabytes < 50)) || { echo "$folder has $megabytes MB, which is over the limit of 50" >&2; exit 1; }
echo "Packed $folder: $megabytes MB, for glibc ${glibc#GLIBC_} or later."

if [[ $speed == gpu_speed ]]; then
  compgen -G '/dev/nvidia[0-9]*' >/dev/null && exec "$folder/run.sh" "$folder-results"
  echo "There is no GPU here. Copy it to a machine with one, and start run.sh in it."
  exit 0
fi
export MESHWRIGHT_STAND_IN_GPUS=${MESHWRIGHT_STAND_IN_GPUS:-5}
[[ $* == *--plant-hang ]] || exec "$folder/run.sh" "$folder-results"

MESHWRIGHT_STAND_IN_HANG=4 "$folder/run.sh" "$folder-results" && { echo "The planted hang was missed." >&2; exit 1; }
failures=$(grep '^FAILED' "$folder-results/report.txt")
! grep -v ': HUNG, ' <<<"$failures" >&2 || { echo "More failed than the planted hang explains." >&2; exit 1; }
echo "The planted hang, in every communicator of 4 ranks, was reported in time."
