// The pair of numbers that one value above 0 adds to its gene's sums, for each term of a pass.
// A set of terms has the bit `1 << term` for each, and the table holds them in rising order.

struct Pair {
  double first, second;
};

__device__ __forceinline__ void add_pair(double* sums, Pair pair) {
  if (pair.first != 0) atomicAdd(sums, pair.first);
  if (pair.second != 0) atomicAdd(sums + 1, pair.second);
}

__device__ constexpr bool has_term(unsigned terms, int term) { return terms >> term & 1; }

__device__ constexpr int count_terms(unsigned terms) {
  return terms ? (int)(terms & 1) + count_terms(terms >> 1) : 0;
}

constexpr unsigned SCALED_TERMS = 1 << TERM_NORMALIZED | 1 << TERM_LOG1P;
constexpr unsigned RESIDUAL_TERMS = 1 << TERM_PEARSON | 1 << TERM_DEVIANCE;

// A term, and its slot among the table's terms, as a type.
template <int TERM, int SLOT>
struct TermAt {
  static constexpr int term = TERM, slot = SLOT;
};

// Calls `work(TermAt<...>())` for each term of TERMS that is also in AMONG.
template <unsigned TERMS, unsigned AMONG = ~0u, int TERM = 0, class Work>
__device__ __forceinline__ void for_each_term(Work work) {
  if constexpr (has_term(TERMS & AMONG, TERM)) {
    work(TermAt<TERM, count_terms(TERMS % (1u << TERM))>());
  }
  if constexpr (TERMS >> (TERM + 1) != 0) for_each_term<TERMS, AMONG, TERM + 1>(work);
}

// What the terms need to know about one cell that adds to one row of the table.
struct CellTerms {
  double min_count, overdispersion;
  double scale = 0, total = 0, clip = 0;
  const double* shares = nullptr;  // by gene of the block

  template <int TERM>
  __device__ __forceinline__ Pair pair(double value, int gene) const {
    if constexpr (TERM == TERM_COUNTS) {
      return {1.0, value};
    } else if constexpr (TERM == TERM_SQUARES) {
      return {value >= min_count ? 1.0 : 0.0, value * value};
    } else if constexpr (has_term(SCALED_TERMS, TERM)) {
      const double scaled = TERM == TERM_LOG1P ? log(1.0 + value * scale) : value * scale;
      return {scaled, scaled * scaled};
    } else {
      const double expected = total * shares[gene];
      if (!(expected > 0)) return {0.0, 0.0};
      if constexpr (TERM == TERM_PEARSON) {
        const double per_deviation = 1.0 / sqrt(expected + expected * expected * overdispersion);
        const double residual = fmin(fmax((value - expected) * per_deviation, -clip), clip);
        const double of_zero = fmax(-expected * per_deviation, -clip);
        return {residual - of_zero, residual * residual - of_zero * of_zero};
      } else {
        const double saturated =
            overdispersion > 0 ? (value + 1.0 / overdispersion) * log1p(value * overdispersion)
                               : value;
        return {2.0 * (value * log(value * (1.0 / expected + overdispersion)) - saturated), 0.0};
      }
    }
  }
};

// The fields of `Summands` that the terms read. Arrays by cell start at the block's first cell.
template <unsigned TERMS>
struct TermInputs {
  double min_count, overdispersion;
  const double *cell_scales, *cell_totals, *clips, *shares;
  const short* share_rows;
  int first_gene;
  long long n_genes;

  __device__ __forceinline__ CellTerms of(int cell, int row) const {
    CellTerms terms{min_count, overdispersion};
    if constexpr ((TERMS & SCALED_TERMS) != 0) terms.scale = cell_scales[cell];
    if constexpr ((TERMS & RESIDUAL_TERMS) != 0) {
      terms.total = cell_totals[cell];
      terms.shares = shares + (share_rows ? share_rows[row] : row) * n_genes + first_gene;
    }
    if constexpr (has_term(TERMS, TERM_PEARSON)) terms.clip = clips[row];
    return terms;
  }
};
