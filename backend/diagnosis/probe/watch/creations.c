/* Follows the calls that make a communicator without being a collective of all of its parent.
 *
 * The ranks that must meet in such a call get a context for the meeting as soon as they arrive. Its
 * collective with the ordinal 0 stands for the meeting, and a rank that has the context has come.
 */
#include "threads/threads.h"

/* Threads may make their communicators in a different order on each rank. */
static bool may_differ_in_order(void) {
    return has_started_threads && record->header.may_use_threads;
}

static int run_unfollowed(Call *call) {
    lose_track(call);
    return leave(call, run(call, FOR_SOMETHING));
}

static void await_meeting(const Call *call, const Context *meeting) {
    Operation arrival = {
        .kind = COLLECTIVE, .site = call->site->index, .communicator = meeting->id};
    copy_operation(next_blocking_operation(), &arrival);
}

int watch_group_creation(Call *call) {
    enum { PARENT, GROUP, TAG, RESULT };

    enter(call);
    const Context *parent = context_of(call->args[PARENT]);
    const Group *group = parent ? members_of_group(call->args[GROUP]) : NULL;
    if (!group || may_differ_in_order()) {
        return run_unfollowed(call);
    }
    /* For a rank outside the group, the call is local and makes nothing. */
    if (own_rank_in(*group) < 0) {
        return leave(call, run(call, FOR_SOMETHING));
    }

    Context *made = add_meeting(*group, mix(parent->id, (int)call->args[TAG]), call->site);
    if (!made) {
        return run_unfollowed(call);
    }
    await_meeting(call, made);
    int error = run(call, FOR_ALL);
    if (!error) {
        made->handle = *(Handle *)call->args[RESULT];
    }
    return leave(call, error);
}

enum { LOCAL_COMMUNICATOR, LOCAL_LEADER, BRIDGE, REMOTE_LEADER, LEADERS_TAG, INTERCOMMUNICATOR };

/* Returns NULL if the call's arguments name no other leader. */
static const Context *add_meeting_of_leaders(const Call *call, int own) {
    const Context *bridge = context_of(call->args[BRIDGE]);
    int remote = call->args[REMOTE_LEADER];
    if (!bridge || remote < 0 || remote >= bridge->peers.size) {
        return NULL;
    }
    int other = bridge->peers.ranks[remote];
    if (other == own) {
        return NULL;
    }
    const int leaders[] = {own < other ? own : other, own < other ? other : own};
    uint64_t seed = mix(mix(SEED, bridge->id), (int)call->args[LEADERS_TAG]);
    return add_meeting((Group){2, leaders}, seed, call->site);
}

/* The call is two collectives of the local communicator. In the first, the leader waits for its own
 * side and for the other leader. The other ranks wait in the second, which the leader joins only
 * when it is done. */
int watch_intercommunicator_creation(Call *call) {
    enter(call);
    Context *local = context_of(call->args[LOCAL_COMMUNICATOR]);
    if (!local || local->is_inter || may_differ_in_order()) {
        return run_unfollowed(call);
    }

    int leader = call->args[LOCAL_LEADER];
    bool is_leader = leader == local->rank;
    Operation step = begin_collective(call->site, local, leader);
    if (is_leader) {
        const Context *meeting = add_meeting_of_leaders(call, local->members.ranks[leader]);
        if (!meeting) {
            return run_unfollowed(call);
        }
        await_meeting(call, meeting);
    } else {
        step = begin_collective(call->site, local, leader);
    }
    copy_operation(next_blocking_operation(), &step);

    int error = run(call, FOR_ALL);
    if (is_leader) {
        begin_collective(call->site, local, leader);
    }
    if (!error && !add_parentless(*(Handle *)call->args[INTERCOMMUNICATOR], call->site)) {
        lose_track(call);
    }
    return leave(call, error);
}
