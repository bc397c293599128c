#!lua flags=no-writes
-- Returns the time, in Unix milliseconds, on the server that holds KEYS[1].
return now_ms()
