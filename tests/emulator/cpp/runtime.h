// What the scheduler and the memory checker need from each other.
#pragma once

#include "interface.h"

#pragma GCC visibility push(hidden)
namespace emu {

constexpr u32 kWarpSize = 32;
constexpr u32 kMaxThreads = 1024;
// The odd part spreads the tops of the stacks over the sets of the CPU's cache.
constexpr u64 kStackBytes = 256 * 1024 + 192;

// scheduler.cpp
extern bool running;
extern u32 current_block;
extern u32 current_thread;
extern char stacks[kMaxThreads][kStackBytes];
// Abandons the launch. `instruction` is a return address in the kernel, or null.
[[noreturn]] __attribute__((format(printf, 2, 3))) void fail(void* instruction, const char* format,
                                                             ...);

// memory.cpp
void begin_launch(const Launch& launch);
void end_launch();
void begin_block();
void order_block();
void order_warp(u32 warp);
u64 offset_in_module(void* instruction);

}  // namespace emu
#pragma GCC visibility pop
