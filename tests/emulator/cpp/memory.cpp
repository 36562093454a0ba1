// Checks every memory access of a kernel. Kernels are compiled with g++'s sanitizers but not linked
// to their libraries: the hooks are defined here, so nothing is preloaded and faults reach Python.
//
// Two accesses race if they conflict, come from different threads, and no barrier that both
// threads passed lies between them. That is judged by a logical clock, not by the order of the run.
#include <link.h>
#include <sys/mman.h>

#include <cstring>
#include <vector>

#include "runtime.h"

namespace emu {
namespace {

enum Kind { kRead, kWrite, kAtomic };
const char* const kKindNames[] = {"read", "write", "atomic"};

struct Access {
  u32 thread;  // block * kMaxThreads + thread within the block
  u32 time;
};

// The latest accesses to one item. Two readers suffice for one of them to differ from a writer.
struct History {
  Access write;
  Access atomic;
  Access read;
  Access other_read;
};

struct Region {
  char* begin;
  u64 bytes;
  u32 item_shift;  // log2 of the bytes that share a History
  bool is_writable;
  bool is_shared;
  History* histories;
};

struct Span {
  char* begin;
  u64 bytes;

  bool contains(const void* address) const {
    return u64(address) - u64(begin) < bytes;
  }
};

std::vector<Region> regions;
Span module_image;  // the kernel's code, constants and __device__ variables
Span module_tls;    // its __shared__ variables
bool check_races;

// The clock runs on from launch to launch, so old histories expire and need no clearing.
u32 now;
u32 launch_start;
u32 block_start;
u32 last_barrier;
u32 last_syncwarp[kMaxThreads / kWarpSize];

// Holds the histories. Only the pages a kernel touches ever take up memory.
Span shadow;
constexpr u64 kRetainedShadowBytes = 256ull << 20;

void release_shadow() {
  if (shadow.bytes) {
    munmap(shadow.begin, shadow.bytes);
  }
  shadow = {};
  now = 0;
  memset(last_syncwarp, 0, sizeof last_syncwarp);
}

void reserve_shadow(u64 bytes) {
  if (bytes <= shadow.bytes) {
    return;
  }
  release_shadow();
  bytes = bytes < kRetainedShadowBytes ? kRetainedShadowBytes : bytes;
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (pages == MAP_FAILED) {
    fail(nullptr, "cannot reserve %llu bytes to check for races", bytes);
  }
  madvise(pages, bytes, MADV_NOHUGEPAGE);
  shadow = {static_cast<char*>(pages), bytes};
}

u64 history_count(const Region& region) {
  if (!region.is_writable) {
    return 0;
  }
  return region.is_shared ? region.bytes : region.bytes >> region.item_shift;
}

void assign_histories() {
  u64 total = 0;
  for (const Region& region : regions) {
    total += history_count(region);
  }
  reserve_shadow(total * sizeof(History));
  History* next = reinterpret_cast<History*>(shadow.begin);
  for (Region& region : regions) {
    region.histories = next;
    next += history_count(region);
  }
}

// Shared memory has no item type. It is tracked by words, for speed, until a smaller access comes.
void add_shared_region(char* begin, char* end) {
  if (begin < end) {
    regions.push_back({begin, u64(end - begin), 2, true, true, nullptr});
  }
}

void track_single_bytes(Region& region) {
  for (u64 byte = region.bytes; byte-- > 0;) {
    region.histories[byte] = region.histories[byte >> region.item_shift];
  }
  region.item_shift = 0;
}

// A dl_iterate_phdr callback, which stops at the library that holds `kernel`.
int locate_module(dl_phdr_info* library, size_t, void* kernel) {
  Span image{reinterpret_cast<char*>(library->dlpi_addr), 0};
  Span tls{static_cast<char*>(library->dlpi_tls_data), 0};
  for (int i = 0; i < library->dlpi_phnum; i++) {
    const auto& segment = library->dlpi_phdr[i];
    if (segment.p_type == PT_LOAD) {
      image.bytes = segment.p_vaddr + segment.p_memsz;
    } else if (segment.p_type == PT_TLS) {
      tls.bytes = segment.p_memsz;
    }
  }
  if (!image.contains(kernel)) {
    return 0;
  }
  module_image = image;
  module_tls = tls;
  return 1;
}

inline bool races_with(Access earlier, Access access, const Region& region) {
  // Each block gets fresh shared memory.
  const u32 start = region.is_shared ? block_start : launch_start;
  if (earlier.time < start || earlier.thread == access.thread) {
    return false;
  }
  if (earlier.time < block_start) {
    return true;  // nothing orders two blocks
  }
  if (earlier.time < last_barrier) {
    return false;
  }
  const bool same_warp = earlier.thread / kWarpSize == access.thread / kWarpSize;
  return !same_warp || earlier.time >= last_syncwarp[current_thread / kWarpSize];
}

template <Kind kind>
inline void record(History& history, const Region& region, void* instruction) {
  const Access access{current_block * kMaxThreads + current_thread, now};
  auto check = [&](Access earlier, Kind earlier_kind) {
    if (races_with(earlier, access, region)) {
      fail(instruction, "race on %s memory: %s after %s by block %u thread %u",
           region.is_shared ? "shared" : "global", kKindNames[kind], kKindNames[earlier_kind],
           earlier.thread / kMaxThreads, earlier.thread % kMaxThreads);
    }
  };

  if (kind != kWrite && region.is_shared && history.write.time < block_start) {
    fail(instruction, "%s of uninitialised shared memory", kKindNames[kind]);
  }
  check(history.write, kWrite);
  if (kind != kAtomic) {
    check(history.atomic, kAtomic);
  }
  if (kind != kRead) {
    check(history.read, kRead);
    check(history.other_read, kRead);
  }

  if (kind == kWrite) {
    history.write = access;
  } else if (kind == kAtomic) {
    history.atomic = access;
  } else {
    if (history.read.thread != access.thread) {
      history.other_read = history.read;
    }
    history.read = access;
  }
}

template <Kind kind>
inline void check_access(void* address, u64 bytes, void* instruction) {
  if (!running || Span{stacks[0], sizeof stacks}.contains(address)) {
    return;
  }
  for (Region& region : regions) {
    const u64 offset = u64(address) - u64(region.begin);
    if (offset >= region.bytes || offset + bytes > region.bytes) {
      continue;
    }
    if (kind != kRead && !region.is_writable) {
      fail(instruction, "write through a const argument");
    }
    if (region.is_writable && check_races) {
      if (region.is_shared && region.item_shift && (offset | bytes) % 4) {
        track_single_bytes(region);
      }
      const u64 last = (offset + bytes - 1) >> region.item_shift;
      for (u64 item = offset >> region.item_shift; item <= last; item++) {
        record<kind>(region.histories[item], region, instruction);
      }
    }
    return;
  }
  if (!module_image.contains(address)) {
    fail(instruction, "out-of-bounds %s of %llu bytes", kKindNames[kind], bytes);
  }
}

}  // namespace

void begin_launch(const Launch& launch) {
  dl_iterate_phdr(locate_module, reinterpret_cast<void*>(launch.kernel));
  check_races = launch.check_races;

  regions.clear();
  char* dynamic = launch.dynamic_shared;
  add_shared_region(dynamic, dynamic + launch.dynamic_shared_bytes);
  // The static shared arrays are whatever else the module's thread-local block holds.
  add_shared_region(module_tls.begin, dynamic - kDynamicSharedMargin);
  add_shared_region(dynamic + kDynamicSharedCapacity + kDynamicSharedMargin,
                    module_tls.begin + module_tls.bytes);
  for (u64 i = 0; i < launch.buffer_count; i++) {
    const Buffer& buffer = launch.buffers[i];
    const u32 item_shift = __builtin_ctzll(buffer.itemsize);
    regions.push_back({buffer.begin, buffer.bytes, item_shift, buffer.is_writable, false, nullptr});
  }
  if (check_races) {
    assign_histories();
  }
  launch_start = ++now;
}

void end_launch() {
  const bool clock_may_wrap = now > 1u << 31;
  if (shadow.bytes > kRetainedShadowBytes || clock_may_wrap) {
    release_shadow();
  }
}

void begin_block() {
  block_start = ++now;
  for (const Region& region : regions) {
    if (region.is_shared) {
      memset(region.begin, 0xff, region.bytes);  // NaN or -1, in case races are not checked
    }
  }
}

void order_block() {
  last_barrier = ++now;
}

void order_warp(u32 warp) {
  last_syncwarp[warp] = ++now;
}

u64 offset_in_module(void* instruction) {
  // A return address points just past the call.
  return static_cast<char*>(instruction) - module_image.begin - 1;
}

#define CALLER __builtin_return_address(0)

void check_atomic(void* address, u64 bytes) {
  if (u64(address) % bytes) {
    fail(CALLER, "misaligned atomic");
  }
  check_access<kAtomic>(address, bytes, CALLER);
}

#define ACCESS_HOOKS(BYTES)                       \
  void __tsan_read##BYTES(void* address) {        \
    check_access<kRead>(address, BYTES, CALLER);  \
  }                                               \
  void __tsan_write##BYTES(void* address) {       \
    check_access<kWrite>(address, BYTES, CALLER); \
  }

#define UNDEFINED_BEHAVIOUR_HOOK(NAME, MESSAGE) \
  void __ubsan_handle_##NAME() {                \
    fail(CALLER, MESSAGE);                      \
  }

extern "C" {

void __tsan_init() {}

ACCESS_HOOKS(1)
ACCESS_HOOKS(2)
ACCESS_HOOKS(4)
ACCESS_HOOKS(8)
ACCESS_HOOKS(16)

void __tsan_read_range(void* address, u64 bytes) {
  check_access<kRead>(address, bytes, CALLER);
}

void __tsan_write_range(void* address, u64 bytes) {
  check_access<kWrite>(address, bytes, CALLER);
}

UNDEFINED_BEHAVIOUR_HOOK(type_mismatch_v1, "misaligned access")
UNDEFINED_BEHAVIOUR_HOOK(out_of_bounds, "out-of-bounds array index")
UNDEFINED_BEHAVIOUR_HOOK(divrem_overflow, "integer division by zero")
UNDEFINED_BEHAVIOUR_HOOK(add_overflow, "signed overflow")
UNDEFINED_BEHAVIOUR_HOOK(sub_overflow, "signed overflow")
UNDEFINED_BEHAVIOUR_HOOK(mul_overflow, "signed overflow")
UNDEFINED_BEHAVIOUR_HOOK(negate_overflow, "signed overflow")
UNDEFINED_BEHAVIOUR_HOOK(shift_out_of_bounds, "shift by more bits than the type has")
UNDEFINED_BEHAVIOUR_HOOK(float_cast_overflow, "float-to-integer cast out of range")

}  // extern "C"
}  // namespace emu
