// What the runtime, the compiled kernels and raw.py (which mirrors the structs) agree on.
#pragma once

struct uint3 {
  unsigned x, y, z;
};

namespace emu {

using u32 = unsigned;
using u64 = unsigned long long;

constexpr u64 kDynamicSharedCapacity = 232448;
// Unused bytes on both sides, so that a near miss does not land in a static shared array.
constexpr u64 kDynamicSharedMargin = 4096;

struct Parameter {
  char kind;  // as NumPy's dtype.kind; 'V' for void, and 0 ends a list
  unsigned char itemsize;
  bool is_pointer;
  bool is_writable;
};

struct Buffer {
  char* begin;
  u64 bytes;
  u64 itemsize;
  bool is_writable;
};

enum class Order : u32 { forward, reverse, shuffled };

struct Launch {
  void (*kernel)(void**);
  void** arguments;
  uint3 grid;
  uint3 block;
  char* dynamic_shared;
  u64 dynamic_shared_bytes;
  const Buffer* buffers;
  u64 buffer_count;
  Order order;
  u32 seed;
  bool check_races;
  u64 fault_offset;  // output: the faulting instruction within the kernel's library, or 0
};

enum class WarpCall { sync, shuffle, shuffle_up, shuffle_down, shuffle_xor, ballot };

// Waits for the block, and returns the number of threads whose predicate holds.
int barrier(int line, bool predicate);
// Waits for the lanes in `mask`, and returns the values of all 32; absent lanes are all ones.
const u64* exchange(WarpCall call, u32 mask, u64 value);
int lane();
void check_atomic(void* address, u64 bytes);

}  // namespace emu
