-- The 1,000 longest idle gaps, each with the shortest host span that covers over half of it.
-- SQLite uses an index on a computed column only if a CAST has given the column a type.
CREATE TABLE _long_gap AS
SELECT rowid AS gap_id, *, CAST(ts + dur / 2 AS INTEGER) AS middle
FROM _idle_gap
ORDER BY dur DESC, ts
LIMIT 1000;

CREATE INDEX _long_gap_by_middle ON _long_gap (middle);

CREATE TABLE _gap_activity AS
SELECT gap_id, host.name, min(host.dur) AS dur
FROM ml_track
CROSS JOIN slice AS host USING (track_id)
CROSS JOIN _long_gap AS gap ON gap.middle BETWEEN host.ts AND host.ts + host.dur
WHERE NOT on_device
  AND host.category IS NOT 'Trace'
  AND 2 * (min(host.ts + host.dur, gap.ts + gap.dur) - max(host.ts, gap.ts)) > gap.dur
GROUP BY gap_id;
