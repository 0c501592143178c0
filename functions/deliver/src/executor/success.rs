//! What a success clears in the member's item. It writes nothing if there is nothing to clear.

use std::sync::atomic::Ordering;

use postroom_core::member::Member;
use postroom_core::notice::NoticeTarget;
use postroom_core::post::Post;
use postroom_core::room::Room;
use postroom_core::time::Timestamp;
use postroom_store::StoreError;

use super::attempt::Call;
use crate::invocation::Invocation;
use crate::pacer::MemberState;

/// Clears at once what the member had when it was read, and what this instance has stored since.
pub async fn record(
    invocation: &Invocation<'_>,
    call: Call<'_>,
    state: &MemberState,
) -> Result<(), StoreError> {
    let Call { room, member, outgoing, .. } = call;

    let has_count = state.has_counted.swap(false, Ordering::Relaxed) || member.consecutive_perm_failures > 0;
    let is_failing =
        state.has_stored_failure.swap(false, Ordering::Relaxed) || member.health.awaits_success();
    if !has_count && !is_failing {
        return Ok(());
    }

    // A failure that is being written gets there first.
    let _changing = state.changing.lock().await;
    let success = Success { invocation, room, member, post: outgoing.post };
    if has_count {
        Box::pin(success.reset_count()).await?;
    }
    if is_failing {
        // Whatever is stored by now came before this success, whichever clock timed it.
        Box::pin(success.clear_health(Timestamp::MAX)).await?;
    }
    Ok(())
}

/// Another instance may have stored a failure while the call was open. So `member` must have been read
/// after its answer came, which was `at`.
pub async fn confirm_success(
    invocation: &Invocation<'_>,
    room: &Room,
    member: &Member,
    post: &Post,
    at: Timestamp,
) -> Result<(), StoreError> {
    let success = Success { invocation, room, member, post };
    if member.consecutive_perm_failures > 0 {
        success.reset_count().await?;
    }
    if member.health.awaits_success() {
        success.clear_health(at).await?;
    }
    Ok(())
}

struct Success<'a> {
    invocation: &'a Invocation<'a>,
    room: &'a Room,
    member: &'a Member,
    post: &'a Post,
}

impl Success<'_> {
    async fn reset_count(&self) -> Result<(), StoreError> {
        let Self { room, member, post, .. } = self;
        if self.invocation.trouble_table.reset_failures(&room.name, member).await? {
            tracing::info!(room = %room.name, post = %post.id, member = %member.key, "counter reset");
        }
        Ok(())
    }

    async fn clear_health(&self, at: Timestamp) -> Result<(), StoreError> {
        let notices = NoticeTarget::of(self.room, self.post.hops);
        let table = &self.invocation.trouble_table;
        table
            .change_health_with_notice(&self.room.name, &self.member.into(), notices, |health, _| {
                health.note_success(at)
            })
            .await?;
        Ok(())
    }
}
