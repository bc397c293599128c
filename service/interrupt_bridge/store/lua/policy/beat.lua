#!lua flags=allow-oom
-- Records that a process applies the policy.
--
-- KEYS: policy
-- ARGV: lasts_ms
redis.call('HSET', policy, 'applied_until', digits(now_ms() + lasts_ms))
