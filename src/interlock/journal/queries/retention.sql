-- name: conversation_is_erased
select 1 from erasures where conversation_id = :conversation

-- name: id_is_spent
select 1 from spent_ids where tenant = :tenant and id = :id

-- name: tombstones_by_prefix
select * from tombstones where id >= :low and id < :high order by id limit 2

-- Erasing.

-- name: content_size_of_conversation
select count(*), cast(coalesce(sum(size), 0) as bigint) from (
    select length(body) as size from executions cross join contents
    where execution_id = executions.id and conversation_id = :conversation and length(body) > 0
    union all
    select length(body) from attachments where conversation_id = :conversation
) as sizes

-- name: erase_attachments
delete from attachments where conversation_id = :conversation

-- name: erase_contents
update contents set body = :erased
where execution_id in (select id from executions where conversation_id = :conversation) and length(body) > 0

-- Their terms are content, and they can cover no further call.
-- name: erase_grants
delete from grants where conversation_id = :conversation

-- What is still needed.

-- name: listed
select value from json_each(:ids)

-- name: writes_in_doubt
select * from effects indexed by effects_unsettled where execution_id in ({listed}) and state = 'unknown' and {unsettled}

-- name: executions_active_since
select executions.id from executions cross join events
where executions.id in ({listed}) and execution_id = executions.id and seq = head_seq and at >= :cutoff

-- Writes for whose sake an identical one is, or would be, held as a likely duplicate.
-- name: executions_holding_repeats
select distinct execution_id from effects
where execution_id in ({listed}) and operation = 'mutation' and (
    reason = 'reported' or (unheard and state != 'failed')
    or exists (
        select 1 from twins cross join waits
        where twins.effect_id = effects.id and waits.id = holder_id and waits.state = 'open'
    )
)

-- name: executions_with_grants
select distinct execution_id from grants
where execution_id in ({listed}) and scope = 'conversation' and revoked_at is null
    and (expires_at is null or expires_at > :now)

-- name: conversation_is_active
select 1 from executions indexed by executions_unfinished
where conversation_id = :conversation and status not in ('completed', 'failed', 'cancelled')
union all
select 1 from (select status_at from executions where conversation_id = :conversation order by rowid desc limit 1) as last
where status_at >= :cutoff
limit 1

-- Choosing what to prune.

-- The first execution of each run but of a later turn, which goes with the conversation's first.
-- name: first_executions_before
select * from executions indexed by executions_by_change
where (status_at, id) > (:at, :id) and status_at < :cutoff and id = run_id and follows_id is null and tenant = :tenant
order by status_at, id limit :limit

-- name: runs_of_turns
select conversation_id, id from executions where conversation_id in ({listed}) and message_id is not null and id = run_id

-- name: executions_of_runs
select * from executions where root_id in (
    {listed} union select id from executions where run_id in ({listed}) and origin_id is not null and parent_id is null
)

-- name: events_to_check
select * from events where execution_id = :execution and seq > :seq order by seq limit :limit

-- Pruning.

-- name: workers_with_doubts
select worker_id from doubts where effect_id in ({effects_listed}) and ended_at is null
union select gateway_id from passages where effect_id in ({effects_listed}) and ended_at is null

-- name: effects_listed
select id from effects where execution_id in ({listed})

-- name: prune_commands_keeping_ids
insert into spent_ids select tenant, id, execution_id from commands where execution_id in ({listed})
on conflict do nothing

-- name: prune_commands
delete from commands where execution_id in ({listed})

-- name: prune_twins
delete from twins where holder_id in ({listed} union all select id from waits where execution_id in ({listed}))

-- name: prune_twins_of_effects
delete from twins where effect_id in ({effects_listed})

-- name: prune_doubts
delete from doubts where effect_id in ({effects_listed})

-- name: prune_passages
delete from passages where effect_id in ({effects_listed})

-- name: prune_waits
delete from waits where execution_id in ({listed})

-- name: prune_inheritances
delete from inheritances where execution_id in ({listed})

-- name: prune_budgets
delete from budgets where id in ({listed})

-- name: prune_grants
delete from grants where execution_id in ({listed})

-- All turns of a conversation are pruned together.
-- name: prune_attachments
delete from attachments where conversation_id in (
    select conversation_id from executions as going where id in ({listed}) and (message_id is not null or not exists (
        select 1 from executions where conversation_id = going.conversation_id and id not in ({listed})
    ))
)

-- name: prune_executions
delete from executions where id in ({listed})

-- name: conversations_emptied
select value from json_each(:ids) where not exists (select 1 from executions where conversation_id = value)

-- name: prune_erasures
delete from erasures where conversation_id in ({listed})

-- name: prune_taints
delete from taints where conversation_id in ({listed})

-- name: prune_shares
delete from shares where conversation_id in ({listed})

-- name: prune_conversations
delete from conversations where id in ({listed})

-- name: leftovers_first
select * from leftovers order by id limit :limit

-- name: sweep_contents
delete from contents where execution_id = :execution and seq > :seq

-- name: sweep_events
delete from events where execution_id = :execution and seq > :seq

-- name: sweep_effects
delete from effects where execution_id = :execution
    and position in (select position from effects where execution_id = :execution limit :limit)

-- name: sweep_leftover
delete from leftovers where id = :execution

-- name: leases_unused
select id from leases where id > :id and coalesce(ended_at, expires_at) < :cutoff and {lease_is_unused}
order by id limit :limit

-- name: lease_is_unused
not exists (select 1 from executions where worker_id = leases.id)
and not exists (select 1 from doubts where worker_id = leases.id)
and not exists (select 1 from passages where gateway_id = leases.id)

-- name: prune_leases
delete from leases where id in ({listed}) and coalesce(ended_at, expires_at) < :cutoff and {lease_is_unused}

-- name: document_ids
select id from documents

-- name: documents_of_executions
select revision from executions where id in ({listed})
union
select contract_id from effects where execution_id in ({listed})
union
select revision from effects where execution_id in ({listed})

-- name: execution_ids_after
select id from executions where id > :id order by id limit :limit

-- name: executions_changed_since
select id from executions indexed by executions_by_change where status_at >= :since
union
select id from executions indexed by executions_unfinished where status not in ('completed', 'failed', 'cancelled')

-- On SQLite no other write is under way beside the one that deletes.
-- name: transactions_reading_revisions
select '' where false
/* postgres: union select virtualtransaction from pg_locks where relation = to_regclass('revisions') */

-- Waits for those who have just made sure of a document, and are about to refer to it.
-- name: lock_documents
/* postgres: lock table documents in share row exclusive mode */

-- name: prune_documents
delete from documents where id in ({listed})

-- Restoring.

-- name: conversations_to_pause
select conversation_id from executions indexed by executions_unfinished
where status not in ('completed', 'failed', 'cancelled')
union
select conversation_id from executions where worker_id is not null

-- name: executions_to_pause
select * from executions
where conversation_id in ({listed}) and (status not in ('completed', 'failed', 'cancelled') or worker_id is not null)

-- name: expire_leases
update leases set expires_at = :now where ended_at is null and expires_at > :now
