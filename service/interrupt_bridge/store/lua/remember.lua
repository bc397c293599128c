#!lua
-- Stores one record of a client's, to be forgotten like any other.
--
-- KEYS: state, journal
-- ARGV: key, record, journal_entry
redis.call('XADD', journal, '*', 'keys', journal_entry)
redis.call('HSET', state, key, record)
