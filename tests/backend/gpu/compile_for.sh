#!/usr/bin/env bash
# Usage: compile_for.sh amd|intel PROGRAM TARGET INSTRUCTION [OPTION...]
# Compiles the kernels as a vendor's driver would, without a card. Fails on a register spill, or if the
# assembly lacks the instruction.
set -euo pipefail

program=$(realpath "$2")
target=$3
instruction=$4
options=(-DGROUPS_MEET -cl-fp32-correctly-rounded-divide-sqrt "${@:5}")
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

skip() {
  echo "Skipped: needs $1"
  exit 77
}

fail() {
  echo "$1"
  exit 1
}

compile_for_amd() {
  local libraries
  libraries=$(compgen -G '/usr/lib/*/amdgcn/bitcode' || true)
  command -v clang-22 >/dev/null || skip clang-22
  [[ -n $libraries ]] || skip rocm-device-libs
  # Of the libraries, only the one that holds the card's number is too old for new cards.
  ln -s "$libraries"/*.bc .
  local clang=(clang-22 -x cl --target=amdgcn-amd-amdhsa -mcpu="$target" -mcode-object-version=4)
  local digits=${target#gfx} own=oclc_isa_version_${target#gfx}.bc
  if [[ ! -e $own ]]; then
    echo "constant int __oclc_ISA_version = ${digits%??} * 1000 + ${digits: -2:1} * 100 + ${digits: -1};" |
      "${clang[@]}" -nogpulib -emit-llvm -c - -o "$own"
  fi
  # A library from an older clang has other names for functions of generic pointers.
  if grep -qa vload_half4mPU3AS0KDh opencl.bc; then
    cat >names.h <<'END'
#define NAMED(name) __asm(name) __attribute__((overloadable))
#define ORDERED "PU3AS0VU7_Atomicjj12memory_order12memory_scope"
float4 vload_half4(size_t, const half*) NAMED("_Z11vload_half4mPU3AS0KDh");
void vstore_half_rte(float, size_t, half*) NAMED("_Z15vstore_half_rtefmPU3AS0Dh");
void atomic_store_explicit(volatile atomic_uint*, uint, memory_order, memory_scope)
    NAMED("_Z21atomic_store_explicit" ORDERED);
uint atomic_fetch_add_explicit(volatile atomic_uint*, uint, memory_order, memory_scope)
    NAMED("_Z25atomic_fetch_add_explicit" ORDERED);
END
    options+=(-include names.h -Xclang -mlink-builtin-bitcode -Xclang oclc_daz_opt_off.bc)
  fi
  "${clang[@]}" -cl-std=CL2.0 "${options[@]}" -O3 -Wall -Werror -S -mllvm -amdgpu-internalize-symbols \
    --rocm-device-lib-path=. "$program" -o kernels.s
  grep -q v_dot4 kernels.s || fail "The int8 products do not use the dot instruction."
  grep -q "$instruction" kernels.s || fail "No kernel has $instruction."
  grep -q '\.private_segment_fixed_size: 0' kernels.s || fail "The compiler reported no kernels."
  if grep -B1 '\.private_segment_fixed_size: [1-9]' kernels.s; then fail "A kernel spills."; fi
}

compile_for_intel() {
  command -v ocloc >/dev/null || skip "ocloc, from intel-opencl-icd"
  [[ $(ocloc compile --help) == *"$target"* ]] || skip "an ocloc that knows $target: 24.35 or later"
  ocloc compile -file "$program" -device "$target" -output kernels -output_no_suffix \
    -options "-cl-std=CL3.0 ${options[*]}" 2>&1 | tee log.txt
  grep -q 'Build succeeded' log.txt || fail "The build failed."
  if grep -qi spill log.txt; then fail "A kernel spills."; fi
  # Debian 12's asks for the disassembler without its version.
  ln -s "$(compgen -G '/usr/lib/*/libiga64.so.?')" libiga64.so
  LD_LIBRARY_PATH=. ocloc disasm -file "$(compgen -G kernels.bin || echo kernels)" -device "$target" -dump assembly >/dev/null
  grep -rq "$instruction" assembly || fail "No kernel has $instruction."
}

"compile_for_$1"
