-- name: leases_held
select * from leases where ended_at is null and id != :worker

-- name: store_key_check
select key_check from store
