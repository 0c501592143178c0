//! From lines to a room. Reading a line stores nothing, so a whole file can be checked first.

use std::collections::BTreeSet;
use std::num::NonZeroU32;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use postroom_core::ban::{Ban, BanTarget};
use postroom_core::event_type::{EventType, TypeFilter};
use postroom_core::format::Kind;
use postroom_core::ids::RoomName;
use postroom_core::member::Member;
use postroom_core::member_key::MemberKey;
use postroom_core::post::{Authored, Content, Post, PostKind};
use postroom_core::posta::envelope::Envelope;
use postroom_core::publication::Publication;
use postroom_core::room::Room;
use postroom_core::time::Timestamp;
use postroom_core::url::{ParticipantUrl, UrlPolicy};
use postroom_core::webhook::endpoint::{Endpoint, StoredSecret};
use postroom_core::webhook::headers::OwnHeaders;
use postroom_core::webhook::signature::WebhookSecret;
use postroom_core::webhook::url::WebhookUrl;
use postroom_runtime::BoxError;
use postroom_store::{Admission, Import};
use serde::Serialize;

use super::line::{BanLine, FORMAT, Line, MemberLine, PostLine, RoomLine};
use crate::error::{Error, Result};
use crate::ops::Ops;
use crate::room_settings::{Hold, Keep, Notices, Period, RoomSettings};

type Read<T> = std::result::Result<T, BoxError>;

/// A line that has been checked.
pub enum Entry {
    Room(ImportedRoom),
    Ban(Ban),
    Member(Box<ImportedMember>),
    Post(Box<Post>),
    End,
}

pub struct ImportedRoom {
    pub name: RoomName,
    settings: RoomSettings,
    created_at: Timestamp,
    is_paused: bool,
}

pub struct ImportedMember {
    member: Member,
    webhook: Option<(WebhookUrl, TypeFilter, Option<WebhookSecret>, OwnHeaders)>,
}

/// What was new to the stack.
#[derive(Debug, Default, Serialize)]
pub struct Imported {
    pub members: usize,
    pub bans: usize,
    pub posts: usize,
    /// The webhook members among them whose secret was not in the file.
    pub new_secrets: usize,
    /// Left out, because the room keeps its posts for less time.
    pub posts_too_old: usize,
    /// Left out, because they would remove someone who is a member now.
    pub bans_of_members: usize,
    #[serde(skip)]
    types: BTreeSet<EventType>,
}

fn time(text: &str) -> Read<Timestamp> {
    Ok(Timestamp::parse(text).ok_or("a time is not RFC 3339")?)
}

impl Ops {
    /// `room` is the name that the room gets here, once that is known.
    pub fn read_line(&self, json: &str, room: Option<&RoomName>) -> Result<Entry> {
        let read = || -> Read<Entry> {
            Ok(match (serde_json::from_str(json)?, room) {
                (Line::Room(line), _) => Entry::Room(read_room(line)?),
                (_, None) => return Err("an export starts with its room".into()),
                (Line::Ban(line), _) => Entry::Ban(read_ban(line)?),
                (Line::Member(line), _) => Entry::Member(self.read_member(line)?.into()),
                (Line::Post(line), Some(room)) => Entry::Post(read_post(line, room)?.into()),
                (Line::End, _) => Entry::End,
            })
        };
        read().map_err(|why| Error::Import(why.to_string()))
    }

    fn read_member(&self, line: MemberLine) -> Read<ImportedMember> {
        let key = MemberKey::from_id(&line.id).ok_or("the member's id is malformed")?;
        let webhook = match key.posta_url() {
            Some(url) => ParticipantUrl::parse(url.as_str(), self.url_policy).map(|_| None)?,
            None => Some((
                WebhookUrl::parse(&line.url, self.url_policy)?,
                TypeFilter::new(&line.types)?,
                line.secret.as_deref().map(str::parse).transpose()?,
                OwnHeaders::from_lines(line.headers.iter().map(String::as_str))?,
            )),
        };
        let mut member = Member {
            author: line.author,
            ..Member::new(key, time(&line.joined_at)?, self.table.new_membership())
        };
        if line.paused {
            member.health.pause(self.now());
        }
        Ok(ImportedMember { member, webhook })
    }

    /// Creates the room, or finds it where an earlier import of it stopped. If the room for its notices
    /// is not here, it has none.
    pub async fn import_room(&self, imported: &ImportedRoom) -> Result<Room> {
        self.table.require_format(Kind::Post, 2)?;
        if let Some(room) =
            self.table.room(&imported.name).await?.filter(|room| room.created_at == imported.created_at)
        {
            return Ok(room);
        }
        let mut settings = imported.settings.clone();
        if let Err(Error::NoticesRoom(_)) = self.check_notices(&imported.name, &settings).await {
            settings.notices = None;
        }
        let mut room = self.new_room(&imported.name, &settings).await?;
        (room.created_at, room.paused_since) = (imported.created_at, imported.is_paused.then(|| self.now()));
        self.store_new_room(room).await
    }

    /// What is there already stays as it is.
    pub async fn import_entry(&self, room: &Room, entry: Entry, imported: &mut Imported) -> Result<()> {
        match entry {
            Entry::Room(_) | Entry::End => {}
            Entry::Ban(ban) if self.table.ban_of(&room.name, &ban.target).await?.is_some() => {}
            Entry::Ban(ban) if self.would_remove_someone(room, &ban.target).await? => {
                imported.bans_of_members += 1
            }
            Entry::Ban(ban) => {
                self.table.put_ban(&room.name, &ban).await?;
                imported.bans += 1;
            }
            Entry::Member(member) => self.import_member(room, *member, imported).await?,
            Entry::Post(post) => {
                if let Content::Event { event_type, .. } = &post.content
                    && imported.types.insert(event_type.clone())
                {
                    self.table.note_type(&room.name, event_type).await?;
                }
                match self.table.import_post(room, *post).await? {
                    Import::RoomGone => return Err(Error::NoSuchRoom(room.name.clone())),
                    Import::TooOld => imported.posts_too_old += 1,
                    Import::AlreadyThere => {}
                    Import::Stored => imported.posts += 1,
                }
            }
        }
        Ok(())
    }

    async fn would_remove_someone(&self, room: &Room, ban: &BanTarget) -> Result<bool> {
        Ok(match ban {
            BanTarget::Url(url) => self.table.has_member(&room.name, &url.into()).await?,
            BanTarget::Host(domain) => {
                let is_covered =
                    |member: &Member| member.key.posta_url().is_some_and(|url| domain.covers(url));
                !self.members_where(&room.name, is_covered, &()).await?.readable.is_empty()
            }
        })
    }

    async fn import_member(
        &self,
        room: &Room,
        ImportedMember { mut member, webhook }: ImportedMember,
        imported: &mut Imported,
    ) -> Result<()> {
        let mut has_new_secret = false;
        if let (MemberKey::Webhook(id), Some((url, types, secret, headers))) = (&member.key, webhook) {
            let stack_secret = self.secret().await?;
            let vault = stack_secret.for_member(&room.name, id);
            let mut endpoint = Endpoint::new(
                url,
                types,
                StoredSecret::new(secret.as_ref(), vault, self.platform().random.u64())?,
            );
            endpoint.set_headers(&headers, vault)?;
            (member.endpoint, has_new_secret) = (Some(endpoint), secret.is_none());
        }
        // The room may have had more members than its limit, if that was lowered.
        let mut unlimited = room.clone();
        unlimited.limits.max_members = u32::MAX;
        if self.table.add_member(&unlimited, &member).await? == Admission::Admitted {
            imported.members += 1;
            imported.new_secrets += usize::from(has_new_secret);
        }
        Ok(())
    }
}

impl ImportedRoom {
    pub fn wants_notices(&self) -> bool {
        matches!(self.settings.notices, Some(Notices(Some(_))))
    }
}

fn read_room(line: RoomLine) -> Read<ImportedRoom> {
    if line.format > FORMAT {
        return Err(format!("it has format {}, which only a newer postroom can read", line.format).into());
    }
    let settings = RoomSettings {
        title: Some(line.name.parse()?),
        about: Some(line.about.parse()?),
        access: Some(line.access.parse()?),
        notices: Some(Notices(line.notices.as_deref().map(str::parse).transpose()?)),
        keep: Some(Keep::from_seconds(line.keep_seconds)?),
        hold: Some(Hold::from_seconds(line.hold_seconds)?),
        grace: Some(Period::from_seconds(line.grace_seconds)?),
        remove_unreachable_after: Some(Period::from_seconds(line.remove_unreachable_after_seconds)?),
        max_members: NonZeroU32::new(line.max_members),
        sender_rate: NonZeroU32::new(line.sender_rate),
        host_rate: NonZeroU32::new(line.host_rate),
    };
    Ok(ImportedRoom {
        name: line.room.parse()?,
        settings,
        created_at: time(&line.created_at)?,
        is_paused: line.paused,
    })
}

fn read_ban(line: BanLine) -> Read<Ban> {
    let target = match (line.url, line.host) {
        (Some(url), None) => BanTarget::Url(ParticipantUrl::parse(&url, UrlPolicy::PublicAndLoopback)?),
        (None, Some(host)) => BanTarget::Host(host.parse()?),
        _ => return Err("a ban has either `url` or `host`".into()),
    };
    Ok(Ban { target, banned_at: time(&line.banned_at)?, reason: line.reason })
}

fn read_post(line: PostLine, room: &RoomName) -> Read<Post> {
    let content = match (line.envelope, line.body, line.text) {
        (Some(envelope), ..) => Content::Authored(Authored {
            sender: ParticipantUrl::parse(
                &line.sender.ok_or("the post has no `sender`")?,
                UrlPolicy::PublicAndLoopback,
            )?,
            sender_name: line.sender_name,
            envelope: STANDARD.decode(envelope)?,
            signature: line.signature.ok_or("the post has no `signature`")?.parse()?,
        }),
        (None, Some(body), _) => {
            Publication::parse(body.as_bytes(), line.event_type.as_deref(), None)?.content
        }
        (None, None, Some(text)) => Content::RoomText { text },
        _ => return Err("a post has an `envelope`, a `body` or a `text`".into()),
    };
    let mut post =
        Post { hidden: line.hidden, ..Post::new(room, line.id.parse()?, time(&line.received_at)?, content) };
    if let Some(author) = post.authored() {
        Envelope::parse(&author.envelope).map_err(|refusal| refusal.message)?;
        post.kind = if post.text().is_some() { PostKind::Text } else { PostKind::Other };
    }
    Ok(post)
}
