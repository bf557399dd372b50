-- One row is a line of a training log.
--
-- @column id: The `slice` id.
-- @column line: Its number in the file. The redrawings of a progress bar share one.
-- @column ts: Its time, in ns. A line without a clock has that of the line before.
-- @column is_timed: 1 if the line has a clock of its own.
-- @column rank: The rank that the line or its launcher's prefix names.
-- @column text: The line, without colours.
CREATE VIEW ml_log AS
SELECT
  id,
  _arg!(arg_set_id, 'line') AS line,
  ts,
  _arg!(arg_set_id, 'is_timed') AS is_timed,
  _arg!(arg_set_id, 'rank') AS rank,
  name AS text
FROM slice
WHERE category = 'log';

CREATE VIEW _needs_log AS
SELECT 'this needs a training log whose lines have timestamps or a progress bar.' AS advice
WHERE NOT EXISTS (SELECT 1 FROM ml_log WHERE is_timed);
