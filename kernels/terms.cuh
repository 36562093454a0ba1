// The pair of numbers that one value above 0 adds to its gene's sums.

struct Pair {
  double first, second;
};

struct TermInputs {
  const double* factors;  // by cell
  const double* shares;   // by table row and gene
  const short* share_rows;
  const double* clips;    // by table row
  long long n_genes;
  double setting;  // min_count for the squares, 1/theta for the residuals

  template <int TERM>
  __device__ __forceinline__ Pair pair(double value, int cell, int row, int gene) const {
    if constexpr (TERM == TERM_COUNTS) {
      return {1.0, value};
    } else if constexpr (TERM == TERM_SQUARES) {
      return {value >= setting ? 1.0 : 0.0, value * value};
    } else if constexpr (TERM == TERM_NORMALIZED || TERM == TERM_LOG1P) {
      double scaled = value * factors[cell];
      if (TERM == TERM_LOG1P) scaled = log(1.0 + scaled);
      return {scaled, scaled * scaled};
    } else {
      const double expected = factors[cell] * shares[(share_rows ? share_rows[row] : row) * n_genes + gene];
      if (!(expected > 0)) return {0.0, 0.0};
      if constexpr (TERM == TERM_PEARSON) {
        const double clip = clips[row];
        const double scale = 1.0 / sqrt(expected + expected * expected * setting);
        const double residual = fmin(fmax((value - expected) * scale, -clip), clip);
        const double of_zero = fmax(-expected * scale, -clip);
        return {residual - of_zero, residual * residual - of_zero * of_zero};
      } else {
        const double saturated =
            setting > 0 ? (value + 1.0 / setting) * log1p(value * setting) : value;
        return {2.0 * (value * log(value * (1.0 / expected + setting)) - saturated), 0.0};
      }
    }
  }
};

__device__ __forceinline__ void add_pair(double* sums, Pair pair) {
  if (pair.first != 0) atomicAdd(sums, pair.first);
  if (pair.second != 0) atomicAdd(sums + 1, pair.second);
}
