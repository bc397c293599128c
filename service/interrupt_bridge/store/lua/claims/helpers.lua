-- The one place in Lua that reads and writes a claim. lifecycle/claims.py explains claims, and
-- store/claims.py puts its definitions into `CLAIMS`, above this text.

local function read_claim(state, field)
  local stored = redis.call('HGET', state, field) or CLAIMS.unclaimed
  local parsed, claim = pcall(cjson.decode, stored)
  if parsed and type(claim) == 'table' and tonumber(claim['until']) then return claim end
  return cjson.decode(CLAIMS.in_doubt)
end

local function save_claim(state, field, claim)
  redis.call('HSET', state, field, cjson.encode(claim))
end

local function holds(claim, now)
  return claim['until'] > now
end

-- The state to which this step leads, or nil if the table refuses it.
local function after(step, claim)
  return CLAIMS.transitions[step][claim.state]
end

-- The record of store/asks.py, if there is one.
local function read_ask(messages, ask_field)
  local stored = redis.call('HGET', messages, ask_field)
  return stored and cjson.decode(stored)
end
