-- Leads: the times and executions, newest first, of the records that may put a branch in a group. They only say where
-- to look. core/activity.py decides, so a lead too many costs time, and only a missing one is a fault.

-- name: leads_to_needs_attention
select * from (
    select opened_at as at, execution_id from waits indexed by waits_open_by_age
    where {open_for_people} and opened_at >= :since and opened_at <= :at and (opened_at < :at or execution_id < :id)
        and {lead_wanted}
    order by opened_at desc, execution_id desc limit :limit
) as asking
union all
select * from (
    select at, execution_id from (
        select status_at as at, id as execution_id from executions indexed by executions_unfinished
        where status not in ('completed', 'failed', 'cancelled') and status = 'paused'
        union all
        select updated_at, execution_id from effects indexed by effects_holding_repeats
        where operation = 'mutation' and (state = 'unknown' or reason = 'reported' or unheard) and state = 'unknown'
        union all
        select accepted_at, execution_id from commands indexed by commands_pending
        where state = 'accepted' and kind != 'cancel' and exists (
            select 1 from effects indexed by effects_unsettled
            where effects.execution_id = commands.execution_id and effects.kind = 'model' and {unsettled}
        )
    ) as held
    where at >= :since and (at, execution_id) < (:at, :id) and {lead_wanted}
    order by at desc, execution_id desc limit :limit
) as others
order by 1 desc, 2 desc limit :limit

-- With `+ 0`, PostgreSQL cannot look for the few that are unfinished by going through all executions by age.
-- name: created_in_span
created_at /* postgres: + 0 */ >= :since and (created_at /* postgres: + 0 */, id) < (:at, :id)

-- name: leads_to_in_progress
select * from (
    select created_at as at, id as execution_id from executions as own indexed by executions_unfinished
    where status not in ('completed', 'failed', 'cancelled') and not {held_for_people}
        and {created_in_span}
        and case
            when parent_id is not null then not exists (
                select 1 from executions where id = own.parent_id and status not in ('completed', 'failed', 'cancelled')
            )
            when reason = 'child' then not exists (
                select 1 from executions where root_id = own.id and {held_for_people}
            )
            else true
        end
    union
    select created_at, id from executions
    where id in (select execution_id from processes indexed by processes_running where state = 'running')
        and {created_in_span}
) as moving
where {lead_wanted}
order by at desc, execution_id desc limit :limit

-- name: leads_to_history
select status_at, id from executions indexed by executions_by_change
where status_at >= :since and (status_at, id) < (:at, :id)
    and (status = 'completed' or status = 'failed' or status = 'cancelled')
    and (parent_id is null or not exists (select 1 from executions as parent where parent.id = executions.parent_id))
    and {latest_wanted} and not {carried_on}
order by status_at desc, id desc limit :limit

-- name: held_for_people
(status = 'paused' or (
    status = 'waiting' and reason in ('approval', 'question', 'reconciliation', 'budget', 'takeover')
))

-- name: carried_on
(
    exists (select 1 from executions as later where later.follows_id = executions.id)
    or exists (
        select 1 from executions as later
        where later.origin_id = executions.id and later.key_seed = executions.key_seed and later.message_id is null
    )
)

-- A condition on the latest execution of a branch. Who began the branch is known only if it is also the first.
-- name: latest_wanted
{execution_wanted} and (conversation_id = :conversation or :conversation is null) and {accessible}
and (origin_id is not null or (
    ((principal = :principal or :principal is null) and (source = :source or :source is null))
    or (follows_id is not null and exists (
        select 1 from executions as first indexed by executions_first_turns
        where first.conversation_id = executions.conversation_id
            and first.message_id is not null and first.follows_id is null
            and (first.principal = :principal or :principal is null) and (first.source = :source or :source is null)
    ))
))

-- name: lead_wanted
(not :narrowed or exists (
    select 1 from executions where executions.id = execution_id and (
        ({latest_wanted})
        or (
            (conversation_id = :conversation or :conversation is null) and {accessible}
            and (parent_id is not null or {carried_on})
        )
    )
))

-- Executions whose id, key or conversation starts with what was typed.
-- name: activity_named
select * from (
    select id from executions where id >= :id_low and id < :id_high and {accessible} limit :limit
) as by_id
union
select * from (
    select id from executions indexed by executions_by_key
    where tenant = :own_tenant and start_key is not null and start_key >= :low and start_key < :high and {accessible}
    limit :limit
) as by_key
union
select * from (
    select id from executions indexed by executions_by_conversation
    where conversation_id >= :low and conversation_id < :high and {accessible} limit :limit
) as by_conversation

-- name: activity_of_conversation
select id from executions where conversation_id = :conversation and {accessible} limit :limit

-- All that may share a branch with these executions: the turns of their conversations, or else their runs.
-- name: activity_executions
with roots as materialized (
    select root_id from executions where id in (select value from json_each(:ids))
), tops as materialized (
    select conversation_id, run_id, message_id from executions where id in (select root_id from roots)
), related (id) as materialized (
    select root_id from roots
    union
    select run_id from tops where message_id is null
    union
    select id from executions indexed by executions_by_run
    where origin_id is not null and run_id in (select run_id from tops where message_id is null)
    union
    select id from executions indexed by executions_by_conversation
    where conversation_id in (select conversation_id from tops where message_id is not null) and message_id is not null
)
select executions.* from related cross join executions indexed by executions_by_root
where root_id = related.id order by created_at, executions.rowid

-- name: activity_chats
select value from json_each(:ids) where exists (
    select 1 from executions indexed by executions_first_turns
    where conversation_id = value and message_id is not null and follows_id is null
)

-- name: activity_effects
select * from effects indexed by effects_unsettled where {in_activity} and {unsettled}

-- name: activity_waits
select * from waits indexed by waits_open_at_position where {in_activity} and state = 'open'
order by opened_at, opened_seq

-- name: activity_commands
select * from commands indexed by commands_by_execution where {in_activity} and state = 'accepted'

-- name: activity_inputs
select execution_id, substr(body, 1, :bytes) from contents where {in_activity} and seq = 1

-- name: activity_errors
select id, substr(body, 1, :bytes) from executions cross join contents
where id in (select value from json_each(:ids)) and execution_id = id and seq = detail_seq

-- name: in_activity
execution_id in (select value from json_each(:ids))

-- name: activity_live_questions
select waits.* from executions cross join waits
where execution_id = executions.id and worker_id = :worker and state = 'open' and waits.attempt_id is not null
