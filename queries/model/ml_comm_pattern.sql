-- One row is a pattern for the names of communication kernels. Add yours with `--comm-pattern`.
--
-- @column pattern: A glob, matched against the name in lower case.
CREATE TABLE ml_comm_pattern (pattern TEXT);

INSERT INTO ml_comm_pattern
VALUES
  -- NCCL, RCCL and their kin: ncclKernel_*, ncclDevKernel_*, ncclSymkDevKernel_*.
  ('*nccl*'),
  ('*rccl*'),
  ('*msccl*'),
  ('*nvshmem*'),
  ('*deep_ep::*'),
  -- The custom all-reduces of vLLM, SGLang and PyTorch's symmetric memory. A plain `*all_reduce*`
  -- would also match Inductor's fused compute kernels.
  ('*cross_device_reduce*'),
  ('*multimem_all_*'),
  ('*_shot_all_reduce*'),
  -- XLA's collectives.
  ('all-reduce*'),
  ('all-gather*'),
  ('all-to-all*'),
  ('ragged-all-to-all*'),
  ('reduce-scatter*'),
  ('collective-*');
