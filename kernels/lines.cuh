// Reading and checking the lines of a block: its cells, or its genes. Needs common.cuh.

constexpr long long MAX_LINE_LENGTH = 1LL << 30;

// Four consecutive items of an array, which take one load of 16 bytes if they are floats or ints.
template <class Item>
union Quad {
  Item items[4];
  unsigned word;
  uint2 two_words;
  uint4 four_words[sizeof(Item) == 8 ? 2 : 1];

  // The address must be a multiple of the quad's size.
  __device__ __forceinline__ void load(const Item* address) {
    if constexpr (sizeof(Item) == 1) word = __ldg((const unsigned*)address);
    if constexpr (sizeof(Item) == 2) two_words = __ldg((const uint2*)address);
    if constexpr (sizeof(Item) >= 4) four_words[0] = __ldg((const uint4*)address);
    if constexpr (sizeof(Item) == 8) four_words[1] = __ldg((const uint4*)address + 1);
  }

  // How many items lie between the start of an aligned quad and this address.
  static __device__ __forceinline__ int offset_of(const Item* address) {
    return (int)((unsigned long long)address / sizeof(Item) % 4);
  }
};

template <bool WIDE>
struct UnsignedOf {
  using Type = unsigned;
};
template <>
struct UnsignedOf<true> {
  using Type = unsigned long long;
};

// Consecutive stored entries of one line.
struct Span {
  long long start;
  int length;
  int first_place;  // in a dense line
  unsigned faults;

  __device__ __forceinline__ Span between(int from, int to) const {
    return {start + from, to - from, first_place + from, faults};
  }
};

template <class Value, class Index, bool DENSE>
struct Lines {
  const Value* values;
  const Index* indices;
  const long long* pointers;
  long long n_stored;
  int width;

  // An entry's place in its line. It is unsigned, so that a negative index counts as too large.
  using Place = typename UnsignedOf<sizeof(Index) == 8>::Type;

  // The quads that a thread asks for at once: a multiprocessor needs many bytes in flight.
  static constexpr int QUADS_IN_FLIGHT = DENSE && sizeof(Value) <= 4 ? 4 : 2;

  // A line's entries: none, and a fault, if its pointers lead outside the arrays.
  __device__ __forceinline__ Span span_of(int line) const {
    const long long start = DENSE ? (long long)line * width : pointers[line];
    const long long stop = DENSE ? start + width : pointers[line + 1];
    if (start < 0 || stop < start || stop > n_stored || stop - start > MAX_LINE_LENGTH) {
      return {0, 0, 0, FAULT_BAD_POINTER};
    }
    return {start, (int)(stop - start), 0, 0};
  }

  // A team of threads calls `visit(place, value)` for each non-zero with a valid place.
  // Returns the faults of the line's structure that this thread saw.
  template <class Visit>
  __device__ __forceinline__ unsigned walk(int line, int member, int team, Visit visit) const {
    return walk(span_of(line), member, team, visit);
  }

  template <class Visit>
  __device__ __forceinline__ unsigned walk(Span span, int member, int team, Visit visit) const {
    unsigned faults = 0;
    auto visit_if_valid = [&](Place place, Value value, auto) {
      if (!DENSE && place >= (Place)width) {
        faults |= FAULT_BAD_INDEX;
      } else if (value != 0) {
        visit((int)place, value);
      }
    };
    const unsigned of_span = read<false>(
        span, member, team, visit_if_valid, [](Place) { return true; }, [](Place, Value) {});
    return faults | of_span;
  }

  // A team reads a span in aligned quads, and calls `quick(place, value, pass_on)` for each entry,
  // unchecked, but not for a dense line's zeros. Calling `pass_on()` leaves the entry to
  // `careful(place, value)`, unless `is_ignored(place)`. Both stay out of the hot path.
  // With WHOLE_WARP, all lanes of a warp must call together, in teams of a power of two.
  // Returns the faults of the span's pointers and order that this thread saw.
  template <bool WHOLE_WARP, class Quick, class IsIgnored, class Careful>
  __device__ __forceinline__ unsigned read(Span span, int member, int team, Quick quick,
                                           IsIgnored is_ignored, Careful careful) const {
    // Quads are counted from `first`, which is `lead` entries before the span.
    const int lead = Quad<Value>::offset_of(values + span.start), end = lead + span.length;
    const long long first = span.start - lead;
    const int last_quad = max(end - 1, 0) / 4;
    // Not at the ends of the arrays, nor in views whose values and indices are aligned differently.
    const bool can_load_quads = first >= 0 && first + 4 * (last_quad + 1) <= n_stored &&
                                (DENSE || Quad<Index>::offset_of(indices + span.start) == lead);
    const Value* first_value = values + first;
    const Index* first_index = DENSE ? nullptr : indices + first;

    unsigned faults = span.faults;
    Place last_of_quad = 0;
    for (int base = 0; WHOLE_WARP ? __any_sync(ALL_LANES, 4 * base < end) : 4 * base < end;
         base += QUADS_IN_FLIGHT * team) {
      Quad<Value> value[QUADS_IN_FLIGHT];
      Quad<Index> index[QUADS_IN_FLIGHT];
      if (can_load_quads) {
#pragma unroll
        for (int q = 0; q < QUADS_IN_FLIGHT; q++) {
          const unsigned at = 4 * min(base + q * team + member, last_quad);
          value[q].load(first_value + at);
          if constexpr (!DENSE) index[q].load(first_index + at);
        }
      } else {
#pragma unroll
        for (int bit = 0; bit < 4 * QUADS_IN_FLIGHT; bit++) {
          const int at = 4 * (base + bit / 4 * team + member) + bit % 4;
          const bool inside = at >= lead && at < end;
          value[bit / 4].items[bit % 4] = inside ? first_value[at] : 0;
          if constexpr (!DENSE) index[bit / 4].items[bit % 4] = inside ? first_index[at] : 0;
        }
      }

      unsigned left_over = 0;
#pragma unroll
      for (int q = 0; q < QUADS_IN_FLIGHT; q++) {
        const int position = 4 * (base + q * team + member) - lead;
        Place previous = 0;
        bool previous_inside = position > 0;
        if constexpr (!DENSE && WHOLE_WARP) {
          // The last member's previous quad comes just before the first member's present one.
          const Place own = index[q].items[3];
          const Place passed = member == team - 1 ? last_of_quad : own;
          previous = __shfl_sync(ALL_LANES, passed, member + team - 1, team);
          last_of_quad = own;
        } else if constexpr (!DENSE) {
          if (position > 0 && position < span.length) previous = first_index[lead + position - 1];
        }
#pragma unroll
        for (int j = 0; j < 4; j++) {
          const bool inside = (unsigned)(position + j) < (unsigned)span.length;
          const Value x = value[q].items[j];
          Place place = span.first_place + position + j;
          if constexpr (!DENSE) {
            place = index[q].items[j];
            if (inside && previous_inside && place <= previous) faults |= FAULT_UNSORTED;
            previous = place;
            previous_inside = inside;
          }
          auto pass_on = [&] { left_over |= 1u << (4 * q + j); };
          if (inside && (!DENSE || x != 0)) quick(place, x, pass_on);
        }
      }

      if constexpr (!DENSE) {
        if (!left_over) continue;
#pragma unroll
        for (int bit = 0; bit < 4 * QUADS_IN_FLIGHT; bit++) {
          if (is_ignored((Place)index[bit / 4].items[bit % 4])) left_over &= ~(1u << bit);
        }
      }
      for (; left_over; left_over &= left_over - 1) {
        const int bit = __ffs(left_over) - 1;
        const int at = 4 * (base + bit / 4 * team + member) + bit % 4;
        careful(DENSE ? (Place)(span.first_place + at - lead) : (Place)first_index[at],
                first_value[at]);
      }
    }
    return faults;
  }
};

__device__ __forceinline__ unsigned value_fault(double value, bool whole_numbers) {
  if (value - value != 0) return FAULT_NOT_FINITE;
  if (value < 0) return FAULT_NEGATIVE;
  if (value > MAX_VALUE) return FAULT_TOO_LARGE;
  return whole_numbers && floor(value) != value ? FAULT_FRACTIONAL : 0;
}

// Deals lines to teams of `team` consecutive threads, and calls `work(line, member, team)`.
template <class Work>
__device__ __forceinline__ void deal_lines(int n_lines, int team, Work work) {
  const int teams = (int)blockDim.x / team;
  const int first = (int)blockIdx.x * teams + (int)threadIdx.x / team;
  for (int line = first; line < n_lines; line += (int)gridDim.x * teams) {
    work(line, (int)threadIdx.x % team, team);
  }
}

// Deals lines to warps if they are cells, and to thread blocks if they are genes, which are long.
template <class Work>
__device__ __forceinline__ void for_each_line(int n_lines, bool by_cell, Work work) {
  deal_lines(n_lines, by_cell ? WARP : (int)blockDim.x, work);
}
