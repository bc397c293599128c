#!lua flags=no-writes
-- Returns the time, in Unix milliseconds, on the server that holds the stream's keys.
--
-- KEYS: meta
return now_ms()
