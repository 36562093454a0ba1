// The sums of a tile, which is a range of genes, over at most PACKED_CELLS cells, in shared memory.
// Needs terms.cuh.
//
// Only 32-bit integer atomics are native in shared memory, so a gene's sums are held in words.
// What a word cannot hold goes straight to the float64 table, which is rare.
//
//   counts      1 word    the detections in the top bits, and the total in the others
//   squares     1 word    beside the counts; with a min_count, one more for those that fall short
//   scaled      4 words   both sums in 64-bit fixed point
//   residual    4 words   both sums in float64, since their addends have no natural size

constexpr int TOTAL_BITS = 20;
constexpr unsigned ONE_DETECTION = 1u << TOTAL_BITS;
constexpr unsigned LARGEST_SMALL_COUNT = 256;
static_assert(PACKED_CELLS < (1u << (32 - TOTAL_BITS)));
static_assert(PACKED_CELLS * LARGEST_SMALL_COUNT < ONE_DETECTION);
static_assert(1ULL * PACKED_CELLS * LARGEST_SMALL_COUNT * LARGEST_SMALL_COUNT < 1ULL << 32);

// Fixed point counts in units of a typical addend. Between these sizes an addend's square keeps at
// least 41 bits and fits in 64, so the sums are right to 3e-13 however deep the cells are.
constexpr double FIXED_ONE = 0x1p47, SMALLEST_FIXED = 0.125, LARGEST_FIXED = 360;
static_assert(LARGEST_FIXED * LARGEST_FIXED * FIXED_ONE < 0x1p64 - 0x1p32);

// Whether a value is a whole number from 1 to LARGEST_SMALL_COUNT, which is then put in `count`.
template <class Value>
__device__ __forceinline__ bool is_small_count(Value value, unsigned& count) {
  if constexpr ((Value)0.5 == 0) {  // an integer type
    count = (unsigned)value;
    return value >= 1 && value <= LARGEST_SMALL_COUNT;
  } else {
    // Adding 2^23 leaves a whole number in a float's low bits, which is quicker than a conversion.
    const float shifted = (float)value + 0x1p23f;
    count = __float_as_uint(shifted) - __float_as_uint(0x1p23f);
    return (count - 1 < LARGEST_SMALL_COUNT) & (shifted - 0x1p23f == value);
  }
}

// The words that a gene takes, but for the shortfall. `_gene_bytes` in cuda/passes.py mirrors this.
__device__ constexpr int words_for(unsigned terms) {
  const bool squares = has_term(terms, TERM_SQUARES);
  return (squares ? 2 : has_term(terms, TERM_COUNTS)) +
         4 * count_terms(terms & (SCALED_TERMS | RESIDUAL_TERMS));
}

// Genes are numbered from the tile's first. The same word of all genes lies side by side, in a
// plane, so that a warp's atomics spread over all banks.
template <unsigned TERMS>
struct TileSums {
  unsigned* words;
  int plane_size;  // even, so that a plane can hold doubles
  int n_genes;
  double* table;  // at this tile's first gene, in the row that is being summed
  bool has_min_count;
  // For each scaled term, the inverse of its typical addend.
  double per_normalized = 0, per_log1p = 0;

  static constexpr int N_TERMS = count_terms(TERMS);
  static constexpr bool HAS_SQUARES = has_term(TERMS, TERM_SQUARES);
  static constexpr bool HAS_COUNTS = HAS_SQUARES || has_term(TERMS, TERM_COUNTS);
  static constexpr int COUNTS_PLANE = 0, SQUARES_PLANE = 1, SHORTFALL_PLANE = words_for(TERMS);

  __device__ __forceinline__ void clear() const {
    const int n_planes = SHORTFALL_PLANE + (HAS_SQUARES && has_min_count);
    for (int i = threadIdx.x; i < n_planes * plane_size; i += blockDim.x) words[i] = 0;
  }

  __device__ __forceinline__ void choose_units(double typical_scale) {
    if constexpr (has_term(TERMS, TERM_NORMALIZED)) per_normalized = 1.0 / typical_scale;
    if constexpr (has_term(TERMS, TERM_LOG1P)) per_log1p = 1.0 / log1p(typical_scale);
  }

  // `gene_of_block` finds the gene's share. Counts below `least_passing` fall short of min_count.
  __device__ __forceinline__ void add_small_count(int gene, int gene_of_block, unsigned count,
                                                  unsigned least_passing, double value,
                                                  const CellTerms& cell) const {
    if constexpr (HAS_COUNTS) atomicAdd(plane(COUNTS_PLANE) + gene, ONE_DETECTION + count);
    if constexpr (HAS_SQUARES) {
      atomicAdd(plane(SQUARES_PLANE) + gene, count * count);
      if (count < least_passing) atomicAdd(plane(SHORTFALL_PLANE) + gene, 1u);
    }
    add_real_terms(gene, gene_of_block, value, cell);
  }

  // Any valid value above 0.
  __device__ __forceinline__ void add_value(int gene, int gene_of_block, double value,
                                            const CellTerms& cell) const {
    if constexpr (HAS_COUNTS) atomicAdd(plane(COUNTS_PLANE) + gene, ONE_DETECTION);
    if constexpr (HAS_SQUARES) {
      if (value < cell.min_count) atomicAdd(plane(SHORTFALL_PLANE) + gene, 1u);
    }
    for_each_term<TERMS, ~(SCALED_TERMS | RESIDUAL_TERMS)>([&](auto at) {
      const Pair pair = cell.pair<decltype(at)::term>(value, gene_of_block);
      atomicAdd(in_table(gene, at.slot) + 1, pair.second);
    });
    add_real_terms(gene, gene_of_block, value, cell);
  }

  // Any valid value above 0, of a gene that may lie outside the tile.
  __device__ __forceinline__ void add_to_table(int gene, int gene_of_block, double value,
                                               const CellTerms& cell) const {
    for_each_term<TERMS>([&](auto at) {
      add_pair(in_table(gene, at.slot), cell.pair<decltype(at)::term>(value, gene_of_block));
    });
  }

  // Adds the words to the table. Neighbouring threads take the two halves of a pair.
  __device__ __forceinline__ void flush() const {
    for (int i = threadIdx.x; i < 2 * n_genes; i += blockDim.x) {
      for_each_term<TERMS>([&](auto at) {
        const double sum = held<decltype(at)::term>(i / 2, i % 2);
        if (sum != 0) atomicAdd(in_table(i / 2, at.slot) + i % 2, sum);
      });
    }
  }

 private:
  __device__ __forceinline__ unsigned* plane(int number) const {
    return words + number * plane_size;
  }

  // The first of the two planes that hold one half of a scaled or residual term's pairs.
  template <int TERM>
  __device__ __forceinline__ unsigned* planes_of(int half) const {
    constexpr int BEFORE = words_for(TERMS % (1u << TERM));
    return plane(BEFORE + 2 * half);
  }

  __device__ __forceinline__ double* in_table(int gene, int slot) const {
    return table + 2 * ((long long)gene * N_TERMS + slot);
  }

  template <int TERM>
  __device__ __forceinline__ double per_unit() const {
    return TERM == TERM_LOG1P ? per_log1p : per_normalized;
  }

  // What 1 in the low word stands for.
  template <int TERM>
  __device__ __forceinline__ double quantum(int half) const {
    return 1.0 / (FIXED_ONE * per_unit<TERM>() * (half ? per_unit<TERM>() : 1.0));
  }

  // Adds to a 64-bit number whose high word is a plane further. Returns whether it wrapped around.
  __device__ __forceinline__ bool add_fixed(unsigned* low_word, double amount) const {
    const unsigned long long bits = __double2ull_rn(amount);
    const unsigned low = (unsigned)bits;
    const unsigned high = (unsigned)(bits >> 32) + (atomicAdd(low_word, low) + low < low);
    return atomicAdd(low_word + plane_size, high) + high < high;
  }

  __device__ __forceinline__ void add_real_terms(int gene, int gene_of_block, double value,
                                                 const CellTerms& cell) const {
    for_each_term<TERMS, SCALED_TERMS>([&](auto at) {
      constexpr int TERM = decltype(at)::term;
      const double addend = cell.pair<TERM>(value, gene_of_block).first;
      const double size = addend * per_unit<TERM>();
      if (!(size >= SMALLEST_FIXED && size <= LARGEST_FIXED)) {
        add_pair(in_table(gene, at.slot), {addend, addend * addend});
        return;
      }
      const bool first_wrapped = add_fixed(planes_of<TERM>(0) + gene, size * FIXED_ONE);
      const bool second_wrapped = add_fixed(planes_of<TERM>(1) + gene, size * FIXED_ONE * size);
      if (first_wrapped | second_wrapped) {
        add_pair(in_table(gene, at.slot), {first_wrapped ? 0x1p64 * quantum<TERM>(0) : 0.0,
                                           second_wrapped ? 0x1p64 * quantum<TERM>(1) : 0.0});
      }
    });
    for_each_term<TERMS, RESIDUAL_TERMS>([&](auto at) {
      constexpr int TERM = decltype(at)::term;
      const Pair pair = cell.pair<TERM>(value, gene_of_block);
      if (pair.first != 0) atomicAdd((double*)planes_of<TERM>(0) + gene, pair.first);
      if (pair.second != 0) atomicAdd((double*)planes_of<TERM>(1) + gene, pair.second);
    });
  }

  template <int TERM>
  __device__ __forceinline__ double held(int gene, int half) const {
    if constexpr (TERM == TERM_COUNTS) {
      const unsigned word = plane(COUNTS_PLANE)[gene];
      return half ? word % ONE_DETECTION : word / ONE_DETECTION;
    } else if constexpr (TERM == TERM_SQUARES) {
      if (half) return plane(SQUARES_PLANE)[gene];
      const unsigned shortfall = has_min_count ? plane(SHORTFALL_PLANE)[gene] : 0;
      return plane(COUNTS_PLANE)[gene] / ONE_DETECTION - shortfall;
    } else if constexpr (has_term(SCALED_TERMS, TERM)) {
      const unsigned* low_word = planes_of<TERM>(half) + gene;
      const double quanta = low_word[plane_size] * 0x1p32 + low_word[0];
      return quanta == 0 ? 0.0 : quanta * quantum<TERM>(half);
    } else {
      return ((const double*)planes_of<TERM>(half))[gene];
    }
  }
};
