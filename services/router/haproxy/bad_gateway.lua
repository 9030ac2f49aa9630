-- Answers 502 to a request that two pods have hung up on. The built-in actions of a `tcp-response`
-- rule could only close the client's connection.

core.register_action("bad_gateway", { "tcp-res" }, function(txn)
    txn:done({ status = 502, reason = "Bad Gateway" })
end)
