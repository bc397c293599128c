#!lua
-- Stores one record of a client's, to be forgotten like any other.
--
-- KEYS: state, journal
-- ARGV: key, record, a journal entry that names the key
redis.call('XADD', KEYS[2], '*', 'keys', ARGV[3])
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
