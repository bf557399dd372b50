-- Spans (ts, dur) joined wherever they overlap or touch.
CREATE PERFETTO MACRO _merged(spans TableOrSubquery) RETURNS TableOrSubquery AS (
  SELECT min(ts) AS ts, max(ts + dur) - min(ts) AS dur
  FROM (
    SELECT *, sum(begins) OVER (ORDER BY ts, dur DESC RANGE UNBOUNDED PRECEDING) AS run
    FROM (
      SELECT
        ts,
        dur,
        coalesce(
          ts > max(ts + dur) OVER (ORDER BY ts, dur DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING),
          1
        ) AS begins
      FROM $spans
    )
  )
  GROUP BY run
);
