-- One row is a name that events have. A pattern is far quicker to try on each name than on each slice.
--
-- @rows outline
CREATE TABLE _slice_name (name TEXT);
