//! The arguments of the searches.

use std::ops::Range;

use mortise_resp::Args;
use mortise_store::View;
use mortise_store::values::sorted_set::{Direction, SortedSet};

use super::area::{Area, Shape};
use super::grid::Position;
use super::text::{position, unit};
use crate::Error;
use crate::args::{float, integer, keyword};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Radius { may_store: bool },
    RadiusByMember { may_store: bool },
    Search,
    SearchStore,
}

impl Form {
    /// Where the key to search is.
    pub fn source(self) -> usize {
        if self == Self::SearchStore { 2 } else { 1 }
    }
}

#[derive(Default)]
pub struct Options<'a> {
    pub with_distance: bool,
    pub with_hash: bool,
    pub with_position: bool,
    pub order: Option<Direction>,
    pub count: Option<usize>,
    /// The first that are found will do, rather than the nearest.
    pub takes_any: bool,
    pub destination: Option<&'a [u8]>,
    pub stores_distance: bool,
}

pub struct Query<'a> {
    pub area: Area,
    /// The metres in the unit that the area was given in.
    pub unit: f64,
    pub options: Options<'a>,
}

/// What a search has been told so far of where to look.
#[derive(Default)]
struct Draft {
    /// And whether a member gave it.
    centre: Option<(Position, bool)>,
    shape: Option<(Shape, f64)>,
}

impl<'a> Query<'a> {
    /// `set` is the one to search, where a member that is named as the centre must be.
    pub fn parse(args: Args<'a>, form: Form, set: View<SortedSet>) -> Result<Self, Error> {
        let (mut draft, mut options) = (Draft::default(), Options::default());
        let words = &mut args.from(form.source() + 1);
        let (is_search, may_store) = match form {
            Form::Radius { may_store } => {
                draft.centre_on_position(take(words)?)?;
                draft.shape_as_circle(take(words)?)?;
                (false, may_store)
            }
            Form::RadiusByMember { may_store } => {
                draft.centre_on_member(set, take(words)?)?;
                // Redis does not judge the radius when there is nothing to search.
                let radius = take(words)?;
                draft.shape_as_circle(if set.is_empty() { [b"0", b"m"] } else { radius })?;
                (false, may_store)
            }
            Form::Search | Form::SearchStore => (true, false),
        };
        options.destination = args.get(1).filter(|_| form == Form::SearchStore);
        while let Some(option) = words.next() {
            match &*keyword(option) {
                b"WITHDIST" => options.with_distance = true,
                b"WITHHASH" => options.with_hash = true,
                b"WITHCOORD" => options.with_position = true,
                b"ANY" => options.takes_any = true,
                b"ASC" => options.order = Some(Direction::Ascending),
                b"DESC" => options.order = Some(Direction::Descending),
                b"COUNT" => options.count = Some(count(take(words)?)?),
                name @ (b"STORE" | b"STOREDIST") if may_store => {
                    options.destination = Some(words.next().ok_or(Error::SYNTAX)?);
                    options.stores_distance = name == b"STOREDIST";
                }
                b"STOREDIST" if form == Form::SearchStore => options.stores_distance = true,
                _ if !is_search => return Err(Error::SYNTAX),
                name => draft.read(name, words, set)?,
            }
        }
        if options.destination.is_some() && options.extras() > 0 {
            let name = if is_search { "GEOSEARCHSTORE" } else { "STORE option in GEORADIUS" };
            return Err(Error::new(format!(
                "ERR {name} is not compatible with WITHDIST, WITHHASH and WITHCOORD options"
            )));
        }
        let lacks = |what| {
            Error::quoting(
                &format!("ERR exactly one of {what} can be specified for "),
                &args[0],
                "",
            )
        };
        let (centre, _) = draft.centre.ok_or_else(|| lacks("FROMMEMBER or FROMLONLAT"))?;
        let (shape, unit) = draft.shape.ok_or_else(|| lacks("BYRADIUS and BYBOX"))?;
        if options.takes_any && options.count.is_none() {
            return Err(Error::fixed("ERR the ANY argument requires COUNT argument"));
        }
        if options.count.is_some() && !options.takes_any {
            options.order.get_or_insert(Direction::Ascending);
        }
        Ok(Self { area: Area { centre, shape }, unit, options })
    }
}

impl Options<'_> {
    /// How many things the reply tells of each member.
    pub fn extras(&self) -> usize {
        [self.with_distance, self.with_hash, self.with_position].map(usize::from).iter().sum()
    }
}

impl Draft {
    /// An option may be repeated, but not joined by its alternative.
    fn read<'a>(
        &mut self,
        name: &[u8],
        words: &mut impl Iterator<Item = &'a [u8]>,
        set: View<SortedSet>,
    ) -> Result<(), Error> {
        match (name, self.centre, self.shape) {
            (b"FROMMEMBER", None | Some((_, true)), _) => self.centre_on_member(set, take(words)?),
            (b"FROMLONLAT", None | Some((_, false)), _) => self.centre_on_position(take(words)?),
            (b"BYRADIUS", _, None | Some((Shape::Circle { .. }, _))) => {
                self.shape_as_circle(take(words)?)
            }
            (b"BYBOX", _, None | Some((Shape::Box { .. }, _))) => self.shape_as_box(take(words)?),
            _ => Err(Error::SYNTAX),
        }
    }

    fn centre_on_position(&mut self, [longitude, latitude]: [&[u8]; 2]) -> Result<(), Error> {
        self.centre = Some((position(longitude, latitude)?, false));
        Ok(())
    }

    /// Any member will do for a missing key.
    fn centre_on_member(
        &mut self,
        set: View<SortedSet>,
        [member]: [&[u8]; 1],
    ) -> Result<(), Error> {
        let score = set.score(member).or(set.is_empty().then_some(0.0));
        let score = score.ok_or(Error::fixed("ERR could not decode requested zset member"))?;
        self.centre = Some((Position::of_score(score), true));
        Ok(())
    }

    fn shape_as_circle(&mut self, [radius, unit_name]: [&[u8]; 2]) -> Result<(), Error> {
        let radius = float(radius).map_err(|_| Error::fixed("ERR need numeric radius"))?;
        if radius < 0.0 {
            return Err(Error::fixed("ERR radius cannot be negative"));
        }
        let unit = unit(unit_name)?;
        self.shape = Some((Shape::Circle { radius: radius * unit }, unit));
        Ok(())
    }

    fn shape_as_box(&mut self, [width, height, unit_name]: [&[u8]; 3]) -> Result<(), Error> {
        let width = float(width).map_err(|_| Error::fixed("ERR need numeric width"))?;
        let height = float(height).map_err(|_| Error::fixed("ERR need numeric height"))?;
        if width < 0.0 || height < 0.0 {
            return Err(Error::fixed("ERR height or width cannot be negative"));
        }
        let unit = unit(unit_name)?;
        let [half_width, half_height] = [width, height].map(|size| size * unit / 2.0);
        self.shape = Some((Shape::Box { half_width, half_height }, unit));
        Ok(())
    }
}

fn take<'a, const N: usize>(
    words: &mut impl Iterator<Item = &'a [u8]>,
) -> Result<[&'a [u8]; N], Error> {
    let mut taken = [&[][..]; N];
    for word in &mut taken {
        *word = words.next().ok_or(Error::SYNTAX)?;
    }
    Ok(taken)
}

fn count([word]: [&[u8]; 1]) -> Result<usize, Error> {
    let count = usize::try_from(integer(word)?).ok().filter(|&count| count > 0);
    count.ok_or(Error::fixed("ERR COUNT must be > 0"))
}

/// Where the key that a call stores to is, if `option` names it. Of several, the last counts.
pub fn stored_key(args: Args, first_option: usize, option: &[u8]) -> Range<usize> {
    let (mut found, mut at) = (0..0, first_option);
    while at + 1 < args.len() {
        let name = keyword(&args[at]);
        if matches!(&*name, b"STORE" | b"STOREDIST") {
            found = if *name == *option { at + 1..at + 2 } else { 0..0 };
            at += 1;
        }
        at += 1;
    }
    found
}
