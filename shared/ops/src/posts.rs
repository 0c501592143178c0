//! Publishing, finding, listing, hiding and deleting posts.

use postroom_core::event_type::TypeFilter;
use postroom_core::ids::PostId;
use postroom_core::post::{Content, Post, PostKind};
use postroom_core::publication::Publication;
use postroom_core::room::Room;
use postroom_core::time::Timestamp;
use postroom_core::url::ParticipantUrl;
use postroom_core::work::Work;
use postroom_store::{Order, Page, PostRange, Published};
use serde::Serialize;
use utoipa::ToSchema;

use crate::error::{Error, Result};
use crate::ops::Ops;

/// A filtered page reads on this many times, or until it has read this many bytes, before it is given out short.
const READS_PER_PAGE: usize = 5;
const BYTES_PER_PAGE: usize = 1024 * 1024;

#[derive(Debug, Serialize, ToSchema)]
#[schema(as = Post)]
pub struct PostDetails {
    pub id: String,
    pub received_at: String,
    /// An event's type, or `posta.text`. Null for a post that is not sent on, such as a joining.
    #[serde(rename = "type")]
    pub event_type: Option<String>,
    /// Null if it was published with a token, or is a notice.
    pub sender: Option<String>,
    pub sender_name: Option<String>,
    pub text: Option<String>,
    pub hidden: bool,
    pub bytes: usize,
    /// An event's JSON, exactly as it was published. Lists leave it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
}

impl From<&Post> for PostDetails {
    fn from(post: &Post) -> Self {
        Self {
            id: post.id.to_string(),
            received_at: post.received_at.to_string(),
            event_type: post.event_type().map(|event_type| event_type.to_string()),
            sender: post.sender().map(ToString::to_string),
            sender_name: post.authored().and_then(|author| author.sender_name.clone()),
            text: post.text(),
            hidden: post.hidden,
            bytes: post.bytes(),
            body: None,
        }
    }
}

impl PostDetails {
    pub fn with_body(post: &Post) -> Self {
        let body = if let Content::Event { body, .. } = &post.content {
            Some(String::from_utf8_lossy(body).into_owned())
        } else {
            None
        };
        Self { body, ..post.into() }
    }
}

#[derive(Debug, Clone, Default)]
pub struct PostFilter {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub types: TypeFilter,
    pub sender: Option<ParticipantUrl>,
}

impl PostFilter {
    fn passes(&self, post: &Post) -> bool {
        (self.types.is_empty() || post.event_type().is_some_and(|event_type| self.types.matches(&event_type)))
            && self.sender.as_ref().is_none_or(|sender| post.sender() == Some(sender))
    }
}

#[derive(Debug, Serialize)]
pub struct LatestPosts {
    /// Newest first.
    pub posts: Vec<PostDetails>,
    pub has_older: bool,
}

#[derive(Debug, Serialize)]
pub struct Visibility {
    pub id: PostId,
    pub hidden: bool,
}

impl Ops {
    pub async fn post(&self, room: &Room, id: &PostId) -> Result<Post> {
        let post = self.table.post(&room.name, id).await?;
        post.ok_or_else(|| Error::NoSuchPost { room: room.name.clone(), post: id.clone() })
    }

    pub async fn latest_posts(&self, room: &Room, limit: usize) -> Result<LatestPosts> {
        let (mut posts, mut after) = (Vec::new(), None);
        loop {
            let page = self.posts_after(room, &PostFilter::default(), after, limit - posts.len()).await?;
            posts.extend(page.items);
            if posts.len() == limit || page.next.is_none() {
                return Ok(LatestPosts { posts, has_older: page.next.is_some() });
            }
            after = page.next;
        }
    }

    /// Newest first. The cost is bounded, so a page may be short, or empty, and still have a next one.
    pub async fn posts_after(
        &self,
        room: &Room,
        filter: &PostFilter,
        mut after: Option<String>,
        limit: usize,
    ) -> Result<Page<PostDetails>> {
        let range = PostRange {
            kinds: &PostKind::ALL,
            since: filter.since,
            until: filter.until,
            order: Order::NewestFirst,
        };
        let (mut items, mut bytes) = (Vec::new(), 0);
        for _ in 0..READS_PER_PAGE {
            let page = self.table.posts_in(&room.name, range, after.as_deref(), limit - items.len()).await?;
            bytes += page.items.iter().map(Post::bytes).sum::<usize>();
            items.extend(page.items.iter().filter(|post| filter.passes(post)).map(PostDetails::from));
            after = page.next;
            if after.is_none() || items.len() == limit || bytes >= BYTES_PER_PAGE {
                break;
            }
        }
        Ok(Page { items, next: after })
    }

    /// As ingest does it, but on an operator's authority instead of a token's.
    pub async fn publish(&self, room: &Room, publication: Publication) -> Result<PostId> {
        match self.table.publish(room, publication).await? {
            Published::Stored(post) => Ok(post.id),
            Published::Repeated(post) => Ok(post),
            Published::KeyReused => Err(Error::KeyReused),
        }
    }

    /// It is then no longer sent on. The result is the work of deleting its records.
    pub async fn delete_post(&self, post: &Post) -> Result<Work> {
        self.table.delete_post(&post.reference()).await?;
        Ok(Work::DeleteRecords(post.id.clone()))
    }

    pub async fn set_hidden(&self, post: &Post, hidden: bool) -> Result<Visibility> {
        self.table.set_hidden(post, hidden).await?;
        Ok(Visibility { id: post.id.clone(), hidden })
    }
}
