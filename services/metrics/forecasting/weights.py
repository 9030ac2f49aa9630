"""The weights of a forecast's terms, by a ridge regression that forgets over a day. Pure."""

from tidelog.services.metrics.forecasting.daily_pattern import DAY_MINUTES

Terms = tuple[float, float, float]

_RIDGE = 10
_KEPT = 1 - 1 / DAY_MINUTES
_SOLVED_EVERY = 15


class Weights:
    def __init__(self) -> None:
        self.values: Terms = (0, 0, 0)
        self._rows = [[0.0] * 4 for _ in range(3)]
        """The normal equations without the ridge, each row with its right side last."""
        self._seen = 0

    def learn(self, terms: Terms, change: float, importance: float) -> None:
        first, second, third = terms
        for row, term in zip(self._rows, terms, strict=True):
            share = importance * term
            row[0] = _KEPT * row[0] + share * first
            row[1] = _KEPT * row[1] + share * second
            row[2] = _KEPT * row[2] + share * third
            row[3] = _KEPT * row[3] + share * change
        self._seen += 1
        if self._seen % _SOLVED_EVERY == 0:
            self.values = self._solve()

    def _solve(self) -> Terms:
        """Gauss-Jordan elimination. The matrix is positive definite, so it needs no pivoting."""
        rows = [list(row) for row in self._rows]
        for n, row in enumerate(rows):
            row[n] += _RIDGE + row[n] * 1e-9  # Beside huge sums, the ridge alone would round away.
        for n in range(3):
            pivot = [each / rows[n][n] for each in rows[n]]
            rows = [[a - row[n] * b for a, b in zip(row, pivot, strict=True)] for row in rows]
            rows[n] = pivot
        return rows[0][3], rows[1][3], rows[2][3]
