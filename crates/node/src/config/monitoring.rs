//! The kinds of the settings for logs and statistics.

use super::kinds::{Kind, OneOf};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    Text,
    Json,
}

impl LogFormat {
    pub(super) const CHOICES: OneOf<Self> = OneOf(&[("text", Self::Text), ("json", Self::Json)]);
}

pub struct Percentiles;

impl Percentiles {
    const MOST: usize = 100;
}

impl Kind for Percentiles {
    type Value = Vec<f64>;

    fn parse(&self, text: &str) -> Result<Vec<f64>, String> {
        let percentile = |(index, word): (usize, &str)| match word.parse::<f64>() {
            _ if index == Self::MOST => Err("too many percentiles"),
            Ok(percent @ 0.0..=100.0) => Ok(percent),
            Ok(_) => {
                Err("latency-tracking-info-percentiles parameters should sit between [0.0,100.0]")
            }
            Err(_) => Err("Invalid latency-tracking-info-percentiles parameters"),
        };
        Ok(text.split_ascii_whitespace().enumerate().map(percentile).collect::<Result<_, _>>()?)
    }

    fn show(&self, value: &Vec<f64>) -> String {
        value.iter().map(f64::to_string).collect::<Vec<_>>().join(" ")
    }

    fn allowed(&self) -> String {
        format!("up to {} numbers from 0 to 100", Self::MOST)
    }
}
