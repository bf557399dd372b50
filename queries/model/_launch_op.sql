-- The op that made each launch.
CREATE TABLE _launch_op (launch_id INTEGER PRIMARY KEY, id INTEGER, name TEXT);

INSERT INTO _launch_op SELECT * FROM _around_launches!(_op);
