-- Element sizes by the names that Kineto, c10 and XLA use, in lower case.
CREATE TABLE _dtype (name TEXT PRIMARY KEY, bytes INTEGER);

INSERT INTO _dtype
WITH
  family (bytes, names) AS (
    VALUES
      (1, '["bool", "byte", "char", "signed char", "unsigned char", "pred", "s8", "u8"]'),
      (1, '["float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz", "f8e4m3fn", "f8e5m2"]'),
      (2, '["half", "bfloat16", "short", "short int", "f16", "bf16", "s16", "u16"]'),
      (4, '["float", "int", "f32", "s32", "u32"]'),
      (8, '["double", "long", "long int", "complexfloat", "f64", "s64", "u64", "c64"]'),
      (16, '["complexdouble", "c128"]')
  )
SELECT value, bytes FROM family, json_each(names);
