// Runs a launch block by block, with one fiber per CUDA thread. A fiber runs until it finishes or
// has to wait, for its block at a barrier or for its warp at a shuffle.
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <numeric>
#include <random>
#include <vector>

#include "runtime.h"

extern "C" {
uint3 threadIdx, blockIdx, blockDim, gridDim;
}

namespace emu {

bool running;
u32 current_block;
u32 current_thread;
alignas(64) char stacks[kMaxThreads][kStackBytes];

namespace {

enum class State { ready, at_barrier, at_warp_call, finished };

// Switched with _setjmp and _longjmp, because swapcontext makes a system call each time.
struct Fiber {
  jmp_buf context;
  bool is_started;
  State state;
  uint3 index;
  int barrier_line;
  WarpCall call;
  u32 mask;
  u64 value;
};

Fiber fibers[kMaxThreads];
jmp_buf scheduler_context;
jmp_buf launch_context;
Launch* launch;
u32 thread_count;
std::minstd_rand generator;
int barrier_votes;
u64 lane_values[kWarpSize];
char fault_message[512];

uint3 unflatten(u32 index, uint3 size) {
  return {index % size.x, index / size.x % size.y, index / size.x / size.y};
}

void suspend(State state) {
  Fiber& fiber = fibers[current_thread];
  fiber.state = state;
  if (!_setjmp(fiber.context)) {
    _longjmp(scheduler_context, 1);
  }
}

// Never returns, so a fiber is set up once and then serves every block of every launch.
void fiber_main() {
  while (true) {
    launch->kernel(launch->arguments);
    suspend(State::finished);
  }
}

__attribute__((noinline)) void start(u32 thread) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stacks[thread];
  context.uc_stack.ss_size = kStackBytes;
  context.uc_link = nullptr;
  makecontext(&context, fiber_main, 0);
  fibers[thread].is_started = true;
  setcontext(&context);
}

__attribute__((noinline)) void resume(u32 thread) {
  current_thread = thread;
  threadIdx = fibers[thread].index;
  if (_setjmp(scheduler_context)) {
    return;
  }
  if (fibers[thread].is_started) {
    _longjmp(fibers[thread].context, 1);
  }
  start(thread);
}

// Fills `indices` with 0 to count - 1, in the order the launch asks for.
void arrange(std::vector<u32>& indices, u32 count) {
  indices.resize(count);
  std::iota(indices.begin(), indices.end(), 0);
  if (launch->order == Order::reverse) {
    std::reverse(indices.begin(), indices.end());
  } else if (launch->order == Order::shuffled) {
    std::shuffle(indices.begin(), indices.end(), generator);
  }
}

// Whether every lane that `waiting` names has reached the same call, or has exited.
bool all_arrived(const Fiber& waiting, const Fiber* lanes, u32 lane_count) {
  for (u32 lane = 0; lane < lane_count; lane++) {
    const Fiber& other = lanes[lane];
    if (!(waiting.mask >> lane & 1) || other.state == State::finished) {
      continue;
    }
    if (other.state != State::at_warp_call || other.mask != waiting.mask ||
        other.call != waiting.call) {
      return false;
    }
  }
  return true;
}

// Completes one warp call whose lanes have all arrived. Returns whether there was one.
bool complete_warp_call(u32 warp) {
  Fiber* lanes = fibers + warp * kWarpSize;
  const u32 lane_count = std::min(kWarpSize, thread_count - warp * kWarpSize);
  const Fiber* waiting = std::find_if(lanes, lanes + lane_count, [&](const Fiber& fiber) {
    return fiber.state == State::at_warp_call && all_arrived(fiber, lanes, lane_count);
  });
  if (waiting == lanes + lane_count) {
    return false;
  }
  std::fill_n(lane_values, kWarpSize, ~0ull);
  for (u32 lane = 0; lane < lane_count; lane++) {
    if ((waiting->mask >> lane & 1) && lanes[lane].state == State::at_warp_call) {
      lane_values[lane] = lanes[lane].value;
      lanes[lane].state = State::ready;
    }
  }
  // Shuffles and ballots do not order memory accesses; only __syncwarp does.
  if (waiting->call == WarpCall::sync) {
    order_warp(warp);
  }
  return true;
}

void run_warp(u32 warp, const std::vector<u32>& lanes) {
  do {
    for (u32 lane : lanes) {
      const u32 thread = warp * kWarpSize + lane;
      if (thread < thread_count && fibers[thread].state == State::ready) {
        resume(thread);
      }
    }
  } while (complete_warp_call(warp));
}

// Releases the threads that wait at a barrier. Returns whether there were any.
bool complete_barrier() {
  int line = 0;
  barrier_votes = 0;
  for (current_thread = 0; current_thread < thread_count; current_thread++) {
    Fiber& fiber = fibers[current_thread];
    if (fiber.state == State::at_warp_call) {
      fail(nullptr, "deadlock: the lanes of mask %08x never reach the same warp call", fiber.mask);
    }
    if (fiber.state != State::at_barrier) {
      continue;
    }
    if (line && line != fiber.barrier_line) {
      fail(nullptr, "divergent __syncthreads on lines %d and %d", line, fiber.barrier_line);
    }
    line = fiber.barrier_line;
    barrier_votes += fiber.value;
    fiber.state = State::ready;
  }
  return line != 0;
}

// The vectors here and in run_grid are static because `fail` skips destructors.
void run_block(u32 block) {
  static std::vector<u32> warps, lanes;
  current_block = block;
  blockIdx = unflatten(block, gridDim);
  begin_block();
  for (u32 thread = 0; thread < thread_count; thread++) {
    fibers[thread].state = State::ready;
  }
  do {
    order_block();
    arrange(warps, (thread_count + kWarpSize - 1) / kWarpSize);
    arrange(lanes, kWarpSize);
    for (u32 warp : warps) {
      run_warp(warp, lanes);
    }
  } while (complete_barrier());
}

void run_grid() {
  static std::vector<u32> blocks;
  gridDim = launch->grid;
  blockDim = launch->block;
  thread_count = blockDim.x * blockDim.y * blockDim.z;
  for (u32 thread = 0; thread < thread_count; thread++) {
    fibers[thread].index = unflatten(thread, blockDim);
  }
  generator.seed(launch->seed + 1);  // this generator treats 0 as 1
  arrange(blocks, gridDim.x * gridDim.y * gridDim.z);
  for (u32 block : blocks) {
    run_block(block);
  }
}

}  // namespace

void fail(void* instruction, const char* format, ...) {
  char problem[400];
  va_list values;
  va_start(values, format);
  vsnprintf(problem, sizeof problem, format, values);
  va_end(values);
  snprintf(fault_message, sizeof fault_message, "%s [block %u thread %u]", problem, current_block,
           current_thread);
  launch->fault_offset = instruction ? offset_in_module(instruction) : 0;
  _longjmp(launch_context, 1);
}

int lane() {
  return current_thread % kWarpSize;
}

int barrier(int line, bool predicate) {
  fibers[current_thread].barrier_line = line;
  fibers[current_thread].value = predicate;
  suspend(State::at_barrier);
  return barrier_votes;
}

const u64* exchange(WarpCall call, u32 mask, u64 value) {
  if (!(mask >> lane() & 1)) {
    fail(__builtin_return_address(0), "lane is not in its own mask %08x", mask);
  }
  Fiber& fiber = fibers[current_thread];
  fiber.call = call;
  fiber.mask = mask;
  fiber.value = value;
  suspend(State::at_warp_call);
  return lane_values;
}

// Returns null, or a description of the first fault.
extern "C" const char* emu_launch(Launch* request) {
  launch = request;
  fault_message[0] = 0;
  if (_setjmp(launch_context)) {
    // The fibers stopped in the middle of the kernel, and cannot be reused.
    for (Fiber& fiber : fibers) {
      fiber.is_started = false;
    }
  } else {
    begin_launch(*launch);
    running = true;
    run_grid();
  }
  running = false;
  end_launch();
  return fault_message[0] ? fault_message : nullptr;
}

}  // namespace emu
