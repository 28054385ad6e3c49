-- name: tenants_all
select * from tenants order by name

-- name: tenant_quotas
select name, max_running from tenants

-- name: tenant_at_version
select 1 from tenants where name = :name and version = :version

-- name: tenant_loads
select tenant, count(*) from executions
where worker_id is not null and status in ('running', 'cancelling') group by tenant

-- name: tenant_unfinished
select count(*) from executions indexed by executions_unfinished
where status not in ('completed', 'failed', 'cancelled') and conversation_id >= :low and conversation_id < :high

-- name: principals_of_subject
select * from principals where subject = :subject
